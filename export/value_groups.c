#include "export/value_groups.h"

#include "compat/clock.h"
#include "compat/text.h"

#define HEAP_PERIOD_TYPE "space"

const char *period_type_of(const char *type)
{
    return text_after(type, "alloc_") || text_after(type, "inuse_") ? HEAP_PERIOD_TYPE : type;
}

static bool is_of_heap(const struct value_group *group)
{
    return strcmp(group->period_type, HEAP_PERIOD_TYPE) == 0;
}

const char *series_name_of(const struct value_group *group)
{
    if (!*group->period_type || strcmp(group->period_type, "cpu") == 0)
        return "process_cpu";
    return is_of_heap(group) ? "memory" : group->period_type;
}

static struct value_group begin_group(const struct profile *profile, size_t column)
{
    struct value_type type = profile->value_types[column];
    struct value_group group = {.period_type = period_type_of(profile_text(profile, type.type))};
    group.period_unit = is_of_heap(&group) ? "bytes" : profile_text(profile, type.unit);
    group.period = type.type == profile->period_type.type ? profile->period : 1;
    /* Go's heap profiles, which servers know, have no count of samples. */
    group.first_own = group.count = !is_of_heap(&group);
    return group;
}

static struct value_group group_of_all(const struct profile *profile)
{
    struct value_group group = {.period_type = profile_text(profile, profile->period_type.type),
                                .period_unit = profile_text(profile, profile->period_type.unit),
                                .period = profile->period};
    for (; group.count < profile->value_type_count; group.count++)
        group.columns[group.count] = group.count;
    return group;
}

size_t find_value_groups(const struct profile *profile,
                         struct value_group groups[PROFILE_MAX_VALUE_TYPES])
{
    if (profile->value_type_count <= 2 || profile_find_column(profile, TYPE_SAMPLES) != 0) {
        groups[0] = group_of_all(profile);
        return 1;
    }
    size_t count = 0;
    for (size_t column = 1; column < profile->value_type_count; column++) {
        struct value_group next = begin_group(profile, column);
        if (!count || strcmp(groups[count - 1].period_type, next.period_type) != 0)
            groups[count++] = next;
        groups[count - 1].columns[groups[count - 1].count++] = column;
    }
    return count;
}

size_t find_lone_values(const struct profile *profile,
                        struct value_group groups[PROFILE_MAX_VALUE_TYPES])
{
    size_t count = 0;
    size_t first = profile->value_type_count > 1 && profile_find_column(profile, TYPE_SAMPLES) == 0;
    for (size_t column = first; column < profile->value_type_count; column++) {
        struct value_group *group = &groups[count++];
        *group = begin_group(profile, column);
        group->columns[group->first_own = 0] = column;
        group->count = 1;
    }
    return count;
}

bool value_group_is_cpu(const struct value_group *group)
{
    return strcmp(group->period_type, "cpu") == 0 && group->period >= NS_PER_MS / 100;
}

bool value_group_has(const struct value_group *group, const int64_t *values)
{
    for (size_t i = group->first_own; i < group->count; i++)
        if (values[group->columns[i]])
            return true;
    return false;
}
