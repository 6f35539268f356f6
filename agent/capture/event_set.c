#include "agent/capture/event_set.h"

static size_t count_needed(const struct event_list *chosen)
{
    size_t count = 0;
    for (enum event_kind kind = 0; kind < MAX_EVENTS; kind++)
        count += event_list_needs(chosen, kind);
    return count;
}

static bool open_within(struct event_set *set, const struct capture_settings *settings,
                        int64_t memory_of_each, struct target *target, struct error *error)
{
    for (enum event_kind kind = 0; kind < MAX_EVENTS; kind++) {
        if (!event_list_needs(&settings->events, kind))
            continue;
        struct events *events = &set->items[set->count++];
        *events = (struct events){kind, .is_first = events == set->items};
        if (!events->is_first)
            events->quirks = set->items[0].quirks;
        struct pace pace = {capture_rate_of(settings, kind, set->frequency), memory_of_each};
        if (!events_open(events, settings, pace, target, error))
            return false;
    }
    return true;
}

static bool is_even(const struct event_set *set)
{
    const struct events *first = set->items;
    const struct events *last = &set->items[set->count - 1];
    return (last->dense ? last->dense : last)->attr.sample_stack_user >=
           first->attr.sample_stack_user / 2;
}

bool event_set_open(struct event_set *set, const struct capture_settings *settings,
                    struct pace limit, struct target *target, struct error *error)
{
    set->count = 0;
    set->chosen = settings->events;
    set->frequency = allowed_frequency(MIN(settings->frequency, limit.frequency));
    int64_t needed = (int64_t)MAX(count_needed(&settings->events), 1);
    int64_t share = MIN(settings->ring_memory, limit.ring_memory) / needed;
    bool is_open = open_within(set, settings, share, target, error);
    /* Where little may be locked, the first kinds have taken it all. */
    int64_t fair_share = event_set_ring_memory(set) / needed;
    if (set->count < 2 || (is_open && is_even(set)) || fair_share >= share)
        return is_open;
    event_set_close(set);
    return open_within(set, settings, fair_share, target, error);
}

void event_set_close(struct event_set *set)
{
    while (set->count)
        events_close(&set->items[--set->count]);
}

bool event_set_needs_filter(const struct event_set *set)
{
    EVENTS_EACH (events, set)
        if (events->needs_filter)
            return true;
    return false;
}

int64_t event_set_ring_memory(const struct event_set *set)
{
    size_t sum = 0;
    EVENTS_EACH (events, set)
        sum += events->rings.count * events->ring_size;
    return (int64_t)sum;
}

int64_t event_set_full_ring_memory(const struct event_set *set)
{
    size_t sum = 0;
    EVENTS_EACH (events, set)
        sum += events->rings.count * events->full_ring_size;
    return (int64_t)sum;
}
