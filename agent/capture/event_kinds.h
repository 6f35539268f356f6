/* What can be sampled, and how each is asked of the kernel. */
#pragma once

#include "compat/error.h"
#include "compat/perf/abi.h"

enum event_kind {
    EVENT_CPU,
    EVENT_OFF_CPU,
    EVENT_PAGE_FAULTS,
    EVENT_CYCLES,
    EVENT_INSTRUCTIONS,
    EVENT_CACHE_MISSES,
    /* Not the user's to choose. These are dense events: each goes with one above, samples far more
     * often into rings of its own, and is switched on only while that is worth its cost. */
    EVENT_SWITCH_STACKS,   /* of EVENT_OFF_CPU */
    EVENT_FAST_CLOCK,      /* of EVENT_CPU, where each thread has its own timer */
    EVENT_EACH_PAGE_FAULT, /* of EVENT_PAGE_FAULTS */
};

/* As --event takes them. Ends with NULL. */
extern const char *const event_names[];

/* Of the profile's second value. */
struct event_value {
    const char *type, *unit;
};

struct event_value event_value_of(enum event_kind kind);

static inline bool event_is_dense(enum event_kind kind)
{
    return kind >= EVENT_SWITCH_STACKS;
}

/* Turns an attr for the CPU's clock, which the kernel has accepted, into one for this kind at about
 * the same rate. Fails if the kernel, the CPU or the user's rights do not allow it. */
bool event_adapt(enum event_kind kind, struct perf_event_attr *attr, struct error *error);
