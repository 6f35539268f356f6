/* The perf events of one capture, and a ring for each CPU. The supervisor holds them. */
#pragma once

#include "agent/capture/quirks.h"
#include "agent/capture/target.h"
#include "compat/perf/abi.h"

struct event_ring {
    int cpu, fd;
    void *memory;
};

struct events {
    struct perf_attr attr;
    struct register_quirks quirks;
    ARRAY(struct event_ring) rings;
    size_t ring_size;
    /* Those that follow threads and write to the rings. If there are none, the rings' own events
     * do the sampling. */
    number_list task_fds;
    bool needs_filter; /* they sample more than the target */
};

/* They begin disabled, or for a command, enabled by its exec. Close them even on failure. */
bool events_open(struct events *events, const struct capture_settings *settings,
                 const struct target *target, int proc_fd, struct error *error);
void events_close(struct events *events);
void events_switch(const struct events *events, bool is_on);

struct event_totals {
    int64_t task_cpu_ns; /* 0 unless the events follow threads */
    uint64_t lost;       /* 0 on kernels that do not keep count */
};

struct event_totals events_read(const struct events *events);
/* How long a busy CPU takes to fill its ring with samples. */
int64_t events_time_to_fill(const struct events *events);
