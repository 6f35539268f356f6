#include "agent/closer/seconds.h"

#include "compat/clock.h"

/* What a mean second weighs where weights are not counts. It fits a byte, with room above. */
#define USUAL_WEIGHT 32

struct weighed_second {
    uint32_t second; /* in the profile */
    uint64_t weight;
};

struct second_converter {
    uint32_t origin, length; /* of the profile, in whole seconds */
    ARRAY(struct weighed_second) weighed;
    uint64_t untimed;
};

static int by_count(const void *first, const void *second)
{
    const struct second_end *a = first;
    const struct second_end *b = second;
    return a->count != b->count ? COMPARE(a->count, b->count)
                                : COMPARE(a->weight_so_far, b->weight_so_far);
}

static int by_second(const void *a, const void *b)
{
    return COMPARE(((const struct weighed_second *)a)->second,
                   ((const struct weighed_second *)b)->second);
}

static void weigh(struct second_converter *converter, uint32_t second, uint64_t weight)
{
    uint32_t offset =
        MIN(MAX(second, converter->origin) - converter->origin, converter->length - 1);
    if (!second)
        converter->untimed += weight;
    else if (weight)
        ARRAY_PUSH(converter->weighed, (struct weighed_second){offset, weight});
}

/* Leaves each second once, in order. */
static void tidy(struct second_converter *converter)
{
    if (converter->weighed.count && converter->untimed)
        for (uint32_t i = 0; i < converter->length; i++)
            weigh(converter, converter->origin + i, converter->untimed / converter->length);
    ARRAY_SORT(converter->weighed, by_second);
    size_t kept = 0;
    ARRAY_EACH (each, converter->weighed) {
        if (kept && converter->weighed.items[kept - 1].second == each->second)
            converter->weighed.items[kept - 1].weight += each->weight;
        else
            converter->weighed.items[kept++] = *each;
    }
    converter->weighed.count = kept;
}

/* The weight of one sample, if all weigh the same. */
static uint64_t choose_unit(const struct second_converter *converter,
                            const struct stack_count *count)
{
    uint64_t unit = count->weight / MAX(count->count, 1);
    ARRAY_EACH (each, converter->weighed)
        if (!unit || each->weight % unit)
            return MAX(count->weight / (USUAL_WEIGHT * converter->weighed.count), 1);
    return unit;
}

static void add_runs(struct second_converter *converter, const struct stack_count *count,
                     struct seconds *seconds)
{
    tidy(converter);
    uint64_t unit = choose_unit(converter, count);
    ARRAY_EACH (each, converter->weighed) {
        uint32_t weight = (uint32_t)MAX((each->weight + unit / 2) / unit, 1);
        seconds_add_run(seconds, (struct second_run){each->second, 1, weight});
    }
    seconds_end_sample(seconds);
}

void convert_seconds(const struct window *window, struct profile *profile)
{
    if (window->has_lost_seconds || profile->duration_ns <= 0)
        return;
    struct second_converter converter = {(uint32_t)(profile->time_ns / NS_PER_SECOND)};
    converter.length = (uint32_t)((profile->time_ns + profile->duration_ns - 1) / NS_PER_SECOND) -
                       converter.origin + 1;
    ARRAY_SORT(window->second_ends, by_count);
    const struct second_end *ends = window->second_ends.items;
    for (size_t position = 0, next = 0; position < window->counts.count; position++) {
        const struct stack_count *count = &window->counts.items[position];
        converter.weighed.count = converter.untimed = 0;
        uint64_t so_far = 0;
        for (; next < window->second_ends.count && ends[next].count == position; next++) {
            weigh(&converter, ends[next].second, ends[next].weight_so_far - so_far);
            so_far = ends[next].weight_so_far;
        }
        weigh(&converter, count->key.second, count->weight - so_far);
        if (count->key.completeness != STACK_MAYBE_IDLE)
            add_runs(&converter, count, &profile->seconds);
    }
    ARRAY_FREE(converter.weighed);
}

/* Compressed, a profile takes at least 8 bytes for a sample, 8 for a location and 16 for a
 * function, and 300 besides. */
void bound_seconds(struct profile *profile)
{
    size_t least_size = 300 + 8 * profile->samples.count + 8 * profile->locations.count +
                        16 * profile->functions.count;
    seconds_coarsen(&profile->seconds, least_size / 4);
}
