/* The sum of any number of profiles, in memory that follows their distinct stacks.
 * A comparison is held as pprof holds one: the base's samples are negative, and have a label. */
#pragma once

#include "compat/error.h"
#include "export/report/counters.h"
#include "export/report/filter.h"
#include "export/report/import.h"
#include "export/report/sightings.h"
#include "export/report/timeline.h"

enum side {
    SIDE_MAIN,
    SIDE_BASE,
    SIDE_COUNT,
};

enum merge_detail {
    KEEP_STACKS,   /* of the labels, only the group's */
    KEEP_TIMELINE, /* also each stack's share of each slice */
    KEEP_ALL,      /* addresses and every label, for pprof */
};

/* What the base is scaled to match. */
enum normalization {
    NORMALIZE_LENGTH,
    NORMALIZE_TOTAL,
    NORMALIZE_NONE,
};

/* Unix times. `until` is 0 where the range is open. */
struct clip {
    int64_t since, until;
};

struct merge_plan {
    enum merge_detail detail;
    const char *group_key;
    const char *value_type; /* the only one to keep, or NULL */
    enum normalization normalization;
    struct clip clips[SIDE_COUNT]; /* of a profile that has its seconds, only this part is added */
};

/* A capture that a trigger called for. */
struct trigger_mark {
    int64_t start, end;
    uint32_t reason; /* a string */
};

/* What is known of the samples with one label set. */
struct sample_class {
    uint32_t group; /* a string */
    enum side side;
};

/* Zero it, then fill in the plan and the filter. */
struct merge {
    struct merge_plan plan;
    struct filter filter;

    struct pool pool;
    struct sightings sightings;
    ARRAY(struct sample_class) classes; /* by label set */
    size_t column;                      /* of the value that is shown */
    struct time_span sides[SIDE_COUNT]; /* the base's total is positive, and not scaled */
    double magnitude;                   /* no sum of values can be larger */
    struct string_table all_hosts;      /* those that the filter leaves out too */
    ARRAY(struct time_span) host_spans; /* for each of those, one for each side */
    double host_time[SIDE_COUNT];       /* the sum of their extents */

    /* Of the main side. */
    int64_t unfiltered_total, sample_count;
    struct timeline timeline;
    struct counters counters;
    struct string_table hosts;
    ARRAY(struct trigger_mark) triggers;
};

/* Whether the profile has the plan's value type. Others must not be added. */
bool merge_wants(const struct merge *merge, const struct profile *profile);
/* Whether it has the type of value that those before it show. Others must not be added. */
bool merge_matches(const struct merge *merge, const struct profile *profile, struct error *error);
/* Fails only for a profile past a limit, of which nothing is then added. */
bool merge_add(struct merge *merge, const struct profile *profile, enum side side,
               struct error *error);
void merge_free(struct merge *merge);

/* With times that make no sense left out. */
struct time_span span_of(const struct profile *profile);
/* Whether a part of its time can be taken from it. */
bool has_seconds(const struct profile *profile);
bool merge_is_diff(const struct merge *merge);
/* Which applies: the plan's, if both sides allow it. */
enum normalization merge_normalization(const struct merge *merge);
double merge_base_scale(const struct merge *merge);
/* Of one at the highest rate, so that one taken at a lower rate counts for more. */
double merge_worth_of_sample(const struct merge *merge);

static inline struct sample_class merge_class(const struct merge *merge,
                                              const struct profile_sample *sample)
{
    return merge->classes.items[sample->label_set];
}

/* Positive on either side, and not scaled. */
static inline int64_t merge_value(const struct merge *merge, const struct profile_sample *sample)
{
    int64_t value = profile_values(&merge->pool.profile, sample)[merge->column];
    return merge_class(merge, sample).side == SIDE_BASE ? -value : value;
}
