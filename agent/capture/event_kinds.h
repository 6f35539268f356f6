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
    /* Not the user's to choose: the stacks that go with EVENT_OFF_CPU, in rings of their own. */
    EVENT_SWITCH_STACKS,
};

/* As --event takes them. Ends with NULL. */
extern const char *const event_names[];

/* Of the profile's second value. */
struct event_value {
    const char *type, *unit;
};

struct event_value event_value_of(enum event_kind kind);

/* Turns an attr for the CPU's clock, which the kernel has accepted, into one for this kind at about
 * the same rate. Fails if the kernel, the CPU or the user's rights do not allow it. */
bool event_adapt(enum event_kind kind, struct perf_attr *attr, struct error *error);
