#include "agent/closer/columns.h"

#include "export/value_groups.h"

static void add_type(struct profile *profile, struct event_value value)
{
    assert(profile->value_type_count < PROFILE_MAX_VALUE_TYPES);
    struct value_type *type = &profile->value_types[profile->value_type_count++];
    type->type = profile_string(profile, value.type);
    type->unit = profile_string(profile, value.unit);
}

static const struct event_value *main_value_of(enum event_kind kind)
{
    return &event_values_of(kind)[kind == EVENT_HEAP ? MEASURE_INUSE_SPACE : 0];
}

static void set_period(struct profile *profile, const struct event_set *events)
{
    const struct event_list *chosen = &events->chosen;
    bool has_cpu = event_list_has(chosen, EVENT_CPU);
    struct event_value value = *main_value_of(has_cpu ? EVENT_CPU : chosen->items[0]);
    profile->period_type.type = profile_string(profile, period_type_of(value.type));
    profile->period_type.unit = profile_string(profile, value.unit);
    /* The other events' samples have no common weight. */
    profile->period = has_cpu ? events->items[0].period_ns : 1;
}

struct columns set_value_types(struct profile *profile, const struct event_set *events)
{
    const struct event_list *chosen = &events->chosen;
    struct columns columns = {.has_wall = event_list_has(chosen, EVENT_WALL)};
    add_type(profile, (struct event_value){TYPE_SAMPLES, "count"});
    for (const enum event_kind *kind = chosen->items; kind < chosen->items + chosen->count;
         kind++) {
        const struct event_value *values = event_values_of(*kind);
        for (size_t measure = 0; values[measure].type; measure++) {
            for (size_t event = 0; event < events->count; event++)
                if (event_feeds(events->items[event].kind, *kind))
                    columns.fed[event][measure] |= 1U << profile->value_type_count;
            add_type(profile, values[measure]);
        }
    }
    if (chosen->count > 1)
        profile->default_value_type =
            profile_string(profile, main_value_of(chosen->items[0])->type);
    set_period(profile, events);
    return columns;
}
