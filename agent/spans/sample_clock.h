/* Turns the time of a record into CLOCK_MONOTONIC.
 *
 * Without use_clockid, records carry the scheduler's clock, which no program can read. But renaming
 * oneself makes a record, and two readings of CLOCK_MONOTONIC around that tie the clocks together.
 */
#pragma once

#include "compat/perf/rings.h"

/* A time, and how far the truth may lie to either side. */
struct moment {
    int64_t time, doubt;
};

/* One instant by both clocks. */
struct clock_reading {
    int64_t record_time;
    struct moment monotonic;
};

struct sample_clock {
    bool is_exact;                    /* records are by the host's CLOCK_MONOTONIC */
    int64_t own_offset;               /* of our time namespace */
    struct rings renames;             /* our own */
    struct clock_reading readings[3]; /* the newest first */
    size_t reading_count;
    int64_t jitter; /* how far readings have lately strayed from a straight line */
    /* A kernel that distrusts the TSC sets each CPU's clock to monotonic time at its ticks, and
     * lets it stand still while a tick is late. No reading of ours then holds for another CPU. */
    bool follows_ticks;
};

/* Call while perf_event_open is still allowed. `attr` is that of the sampling events. */
void sample_clock_open(struct sample_clock *clock, const struct perf_event_attr *attr);
/* Takes a time to which the rings have added `own_offset`, and gives one by the host's clock. False
 * if there is no telling. */
bool sample_clock_convert(struct sample_clock *clock, uint64_t record_time, struct moment *moment);
/* Takes note of a measurement. sample_clock_convert makes those that it needs. */
void sample_clock_add_reading(struct sample_clock *clock, struct clock_reading reading);
