/* All the events of one capture. */
#pragma once

#include "agent/capture/events.h"

struct event_set {
    struct events items[MAX_EVENTS]; /* in the order of their kinds */
    size_t count;
    struct event_list chosen; /* which give the profile its sample types */
    int64_t frequency;        /* -F, or less to keep to a budget or to the kernel's limit */
};

/* Each of them, and the dense ones that go with it. `break` leaves only the inner loop. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EVENTS_EACH(each, set)                                                                     \
    for (size_t each##_event = 0; each##_event < (set)->count; each##_event++)                     \
        for (__typeof__(&(set)->items[0]) each = &(set)->items[each##_event]; (each);              \
             (each) = (each)->dense)
/* NOLINTEND(bugprone-macro-parentheses) */

/* As events_open. Close it even on failure. */
bool event_set_open(struct event_set *set, const struct capture_settings *settings,
                    struct pace limit, struct target *target, struct error *error);
void event_set_close(struct event_set *set);

/* Whether any of them samples more than the target. */
bool event_set_needs_filter(const struct event_set *set);
/* What the rings take, and what they would with no budget. */
int64_t event_set_ring_memory(const struct event_set *set);
int64_t event_set_full_ring_memory(const struct event_set *set);
