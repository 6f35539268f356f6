/* The merge as one pprof file. */
#include "compat/clock.h"
#include "export/formats/pprof.h"
#include "export/report/formats.h"
#include "export/report/rounding.h"

static void scale_base(struct merge *merge, double scale)
{
    struct profile *profile = &merge->pool.profile;
    double owed[PROFILE_MAX_VALUE_TYPES] = {0};
    ARRAY_EACH (sample, profile->samples) {
        int64_t *values = profile_values(profile, sample);
        for (size_t i = 0; i < profile->value_type_count; i++)
            if (merge_class(merge, sample).side == SIDE_BASE)
                values[i] = round_carrying((double)values[i] * scale, &owed[i]);
    }
}

void format_pprof(struct merge *merge, struct buffer *out)
{
    struct profile *profile = &merge->pool.profile;
    if (merge_normalization(merge) != NORMALIZE_NONE)
        scale_base(merge, merge_base_scale(merge));
    profile->time_ns = merge->sides[SIDE_MAIN].start;
    profile->duration_ns =
        round_carrying(merge->sides[SIDE_MAIN].seconds * NS_PER_SECOND, &(double){0});
    counters_write(&merge->counters, profile);
    pprof_encode(profile, out);
}
