/* What can be sampled, and how each is asked of the kernel. */
#pragma once

#include "compat/error.h"
#include "compat/perf/abi.h"

enum event_kind {
    /* In the order in which they are opened. The first of a capture also brings the records of
     * forks and mappings, so those that would rather see whole CPUs lead. */
    EVENT_CPU,
    EVENT_PAGE_FAULTS,
    EVENT_MEMORY,
    EVENT_HEAP,
    EVENT_OFF_CPU,
    EVENT_CYCLES,
    EVENT_INSTRUCTIONS,
    EVENT_CACHE_MISSES,
    /* The sum of EVENT_CPU and EVENT_OFF_CPU, with no events of its own. */
    EVENT_WALL,
    /* Not the user's to choose. These are dense events: each goes with one above, samples far more
     * often into rings of its own, and is switched on only while that is worth its cost. */
    EVENT_SWITCH_STACKS,   /* of EVENT_OFF_CPU */
    EVENT_FAST_CLOCK,      /* of EVENT_CPU, where each thread has its own timer */
    EVENT_EACH_PAGE_FAULT, /* of EVENT_PAGE_FAULTS and EVENT_MEMORY */
    EVENT_FAULT_STACKS,    /* goes on where that one is off, for EVENT_MEMORY */
};

#define MAX_EVENTS (EVENT_WALL + 1)

/* The samples that several events take of one fault lie this close together, in any order. */
#define SAME_FAULT_NS 200000

/* As --event takes them. Ends with NULL. */
extern const char *const event_names[];

/* What the user chose, in that order and each once. */
struct event_list {
    enum event_kind items[MAX_EVENTS];
    size_t count;
};

bool event_list_has(const struct event_list *list, enum event_kind kind);
void event_list_add(struct event_list *list, enum event_kind kind);
/* Whether events of this kind must be opened for the list. */
bool event_list_needs(const struct event_list *list, enum event_kind kind);

/* Whether the samples of one kind count in the values of another, which the user chose. */
static inline bool event_feeds(enum event_kind sampled, enum event_kind chosen)
{
    return sampled == chosen ||
           (chosen == EVENT_WALL && (sampled == EVENT_CPU || sampled == EVENT_OFF_CPU));
}

/* The values of EVENT_HEAP. Other kinds have only the first. */
enum event_measure {
    MEASURE_ALLOC_OBJECTS,
    MEASURE_ALLOC_SPACE,
    MEASURE_INUSE_OBJECTS,
    MEASURE_INUSE_SPACE,
    MAX_MEASURES
};

/* A sample type of the profile. */
struct event_value {
    const char *type, *unit;
};

/* By measure. One with no type ends them. */
const struct event_value *event_values_of(enum event_kind kind);

static inline bool event_is_dense(enum event_kind kind)
{
    return kind >= EVENT_SWITCH_STACKS;
}

/* These see every occurrence without its stack, and their rate is a budget of stacks. */
static inline bool event_has_stack_budget(enum event_kind kind)
{
    return kind == EVENT_OFF_CPU || kind == EVENT_MEMORY;
}

/* The same kinds, since the target sets what they cost. */
static inline bool event_may_pause(enum event_kind kind)
{
    return event_has_stack_budget(kind);
}

/* Turns an attr for the CPU's clock, which the kernel has accepted, into one for this kind at about
 * the same rate. Fails if the kernel, the CPU or the user's rights do not allow it. */
bool event_adapt(enum event_kind kind, struct perf_event_attr *attr, struct error *error);
/* Turns an attr into one that takes no sample and records no switch. */
void event_shape_as_side_band(struct perf_event_attr *attr);
