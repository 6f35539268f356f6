/* The kernel's copy of a stack ends at the first page that was never touched, as in a large buffer.
 * Once such a page has been read from outside, copies go on through it. So we read the gap that a
 * sample shows. That is too late for a short process, so the later processes of its program have
 * their stacks read as they start. */
#pragma once

#include "agent/tracking/tracker.h"

#define MAX_PROGRAMS_WITH_GAPS 16

struct stack_gaps {
    const struct tracker *tracker;
    uint64_t programs[MAX_PROGRAMS_WITH_GAPS]; /* hashes of their paths */
    size_t programs_seen;
    int64_t expected_until; /* monotonic; more gaps are likely until then, and less so after */
};

/* It must then stay where it is. */
void stack_gaps_init(struct stack_gaps *gaps, struct tracker *tracker);
/* For a sample whose walk ran out of stack. */
void stack_gaps_note(struct stack_gaps *gaps, struct task *task, uint64_t sp,
                     const struct perf_sample *sample);
