/* The kernel's copy of a stack ends at the first page that was never touched, as in a large buffer.
 * Once such a page has been read from outside, copies go on through it. So we read the gap that a
 * sample shows. That is too late for a short process, so the later processes of its program have
 * their stacks read as they start. */
#pragma once

#include "agent/tracking/tracker.h"

#define MAX_PROGRAMS_WITH_GAPS 16
#define MAX_STARTING 32
#define RECENT_FORKS 256

struct stack_gaps {
    const struct tracker *tracker;
    uint64_t programs[MAX_PROGRAMS_WITH_GAPS]; /* hashes of their paths */
    size_t programs_seen;
    /* Monotonic. Gaps, and starts of those programs, are likely until then, and less so after. */
    int64_t gaps_until, starts_until;

    /* From records that the tracker is yet to see. */
    struct recent_fork {
        pid_t pid, parent;
    } forks[RECENT_FORKS]; /* by a hash of the pid */
    struct starting {
        pid_t pid;
        int tries;
    } starting[MAX_STARTING];
    size_t starting_count;
};

/* It must then stay where it is. */
void stack_gaps_init(struct stack_gaps *gaps, struct tracker *tracker);
/* Reads the stacks of those that have just started. A drain does too, but one that comes so soon
 * finds every short process alive, and describing them all costs several times as much. */
void stack_gaps_catch_starts(struct stack_gaps *gaps, struct rings *rings, int64_t now);
/* For a sample whose walk ran out of stack. */
void stack_gaps_note(struct stack_gaps *gaps, struct task *task, uint64_t sp,
                     const struct perf_sample *sample);
