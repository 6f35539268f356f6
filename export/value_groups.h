/* Servers keep one series for each event, so a profile of several goes to them in groups. */
#pragma once

#include "export/profile.h"

/* The values of one event, as its profile would have them if it had been captured alone. */
struct value_group {
    size_t columns[PROFILE_MAX_VALUE_TYPES];
    size_t count;
    size_t first_own; /* in `columns`: those before it are shared with the other groups */
    const char *period_type, *period_unit;
    int64_t period;
};

/* "space" for the heap's types, as Go has it; else the type itself. */
const char *period_type_of(const char *type);
/* The __name__ under which Pyroscope and Parca expect it. */
const char *series_name_of(const struct value_group *group);

/* Returns how many there are, which is at least one. */
size_t find_value_groups(const struct profile *profile,
                         struct value_group groups[PROFILE_MAX_VALUE_TYPES]);
/* The same with one value in each, and none that only counts the samples of others. */
size_t find_lone_values(const struct profile *profile,
                        struct value_group groups[PROFILE_MAX_VALUE_TYPES]);
/* Whether it is CPU time, taken at a known period. */
bool value_group_is_cpu(const struct value_group *group);
bool value_group_has(const struct value_group *group, const int64_t *values);
