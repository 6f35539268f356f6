/* A real intake over rings that the test fills, in the layouts of perf_event_open(2). */
#pragma once

#include "agent/privilege/opener.h"
#include "agent/sampler/intake.h"

/* Above any pid_max, so that no real process is read. */
#define UNUSED_PID 5000000
#define STREAM_CPUS 2
#define STREAM_PERIOD_NS 10000000
#define STREAM_FAULT_PERIOD 101

struct event_stream {
    struct intake *intake;
    uint64_t time; /* of the last record; each is a nanosecond later */
    int cpu;       /* where the next record is written */
    struct event_set set;
    struct events *events; /* the set's */
    struct events dense[MAX_EVENTS];
    struct settings settings;
    struct state state;
    struct storage storage;
    struct target target;
    struct progress progress;
    struct opener_rights rights;
    struct access access;
};

/* Off-CPU time and page faults get their dense events too. */
struct event_stream *stream_open(const enum event_kind *kinds, size_t count);
void stream_close(struct event_stream *stream);
void stream_drain(struct event_stream *stream);

/* These go to the first event's ring. */
void put_fork(struct event_stream *stream, pid_t pid, pid_t tid, pid_t parent);
void put_comm(struct event_stream *stream, pid_t pid, pid_t tid, const char *name, bool is_exec);
void put_mmap(struct event_stream *stream, pid_t pid, const struct mmap_event *mapping);
void put_exit(struct event_stream *stream, pid_t pid, pid_t tid);
void put_lost(struct event_stream *stream, uint64_t count);
/* A record whose size says that it ends in the middle of its fields. */
void put_cut_sample(struct event_stream *stream);

/* A sample in the kernel, whose stack is the one frame at `ip`. */
void put_sample(struct event_stream *stream, const struct events *events, pid_t pid, uint64_t ip,
                uint64_t addr);
/* A sample in user code, with no frame pointers. */
void put_user_sample(struct event_stream *stream, pid_t pid, uint64_t ip);
/* `misc` has PERF_RECORD_MISC_SWITCH_OUT and its like. */
void put_switch(struct event_stream *stream, const struct events *events, pid_t pid, uint16_t misc);
