/* The perf events of one kind, and a ring for each CPU. The supervisor holds them. */
#pragma once

#include "agent/capture/budget.h"
#include "agent/capture/quirks.h"
#include "agent/capture/target.h"

enum event_scope {
    SCOPE_CPU,
    SCOPE_CGROUP,
    SCOPE_THREADS,
};

struct event_ring {
    int cpu, fd;
    void *memory;
    int successor_fd; /* samples in place of `fd` once the CPU has been offline; else -1 */
    int witness_fd;   /* counts all of the CPU's time where `fd` counts only a cgroup's; else -1 */
    bool has_new_writer; /* of which the sampler has yet to be told */
};

static inline int ring_writer(const struct event_ring *ring)
{
    return ring->successor_fd >= 0 ? ring->successor_fd : ring->fd;
}

struct task_event {
    int fd, cpu;
};

struct events {
    enum event_kind kind;
    bool is_first;     /* of its capture: it brings the side-band records, and finds the quirks */
    int64_t period_ns; /* 1 / -F. A timer runs a little faster: see choose_timer_period */
    struct events *dense; /* NULL, or those of the dense kind that goes with this one */
    struct perf_event_attr attr;
    struct register_quirks quirks;
    int slow_syscalls_fd; /* open if the quirks say so */
    enum event_scope scope;
    ARRAY(struct event_ring) rings;
    size_t ring_size, full_ring_size; /* the second is what the settings alone would give */
    size_t wanted_copy;
    /* With SCOPE_THREADS these sample, and write to the rings. */
    ARRAY(struct task_event) task_events;
    number_list side_band_fds; /* twins that bring those records, where the others may pause */
    uint64_t past_losses;      /* of events that have been replaced */
    bool is_on, can_restart_timers;
    bool needs_filter; /* they sample more than the target */
};

static inline bool events_have_twins(const struct events *events)
{
    return events->is_first && event_may_pause(events->kind);
}

/* The attr to open one of them with, or its twin. */
struct perf_event_attr events_attr(const struct events *events, bool is_twin);

/* They begin disabled, or for a command, enabled by its exec. A host or cgroup that we may not
 * sample is narrowed to our user's processes. Set `kind`, and `is_first` or `quirks`. Close them
 * even on failure. */
bool events_open(struct events *events, const struct capture_settings *settings, struct pace pace,
                 struct target *target, struct error *error);
void events_close(struct events *events);
/* Leaves the dense events as they are. */
void events_switch(struct events *events, bool is_on);
/* For a kind that may pause. Forks and mappings are still recorded. */
void events_pause(const struct events *events, bool is_paused);

/* Samples the CPUs that have come online, for the first time or again.
 * Rings for the former are appended. The dense events need a call of their own. */
void events_follow_cpus(struct events *events, struct target *target);

/* Gives each CPU's timer a new phase, where the kernel can (from Linux 4.3). Returns how long to
 * wait before the next call, which is drawn at random, or NEVER. */
int64_t events_restart_timers(const struct events *events);
/* A CPU without ticks never ends a throttle by itself. */
void events_unthrottle(const struct events *events, int cpu);

struct event_totals {
    uint64_t count; /* in the event's unit; 0 unless the events follow threads */
    uint64_t lost;  /* 0 on kernels that do not keep count */
};

struct event_totals event_read(int fd);
struct event_totals events_read(const struct events *events);
/* How long a busy CPU takes to fill its ring with samples. */
int64_t events_time_to_fill(const struct events *events);
/* Whether samples in system calls will have no user stack. */
bool events_lose_syscall_stacks(const struct events *events);
int64_t events_frequency(const struct events *events);
/* At most kernel.perf_event_max_sample_rate, which the kernel may lower at any time. */
int64_t allowed_frequency(int64_t wanted);
