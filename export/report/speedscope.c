/* speedscope's own format: a sampled profile for each group, with its stacks in order of time. */
#include <inttypes.h>

#include "compat/json.h"
#include "export/report/formats.h"
#include "export/report/overview.h"
#include "export/report/ranking.h"

/* Its lists of samples and of their weights, without the brackets that end them. */
struct lane {
    struct buffer samples, weights;
    int64_t total;
    uint32_t group;
};

/* Returns the frame of each site. Those of one name are one frame. */
static uint32_t *put_frames(const struct sites *sites, struct profile *profile, enum site_view view,
                            struct buffer *out)
{
    uint32_t *frames = sites_name_all(sites, profile, view);
    AUTO_FREE uint32_t *numbers = allocate(string_table_count(&profile->strings), sizeof *numbers);
    buffer_printf(out, ", \"shared\": {\"frames\": [");
    for (uint32_t i = 0, count = 0; i < sites->all.count; i++) {
        if (!numbers[frames[i]]) {
            numbers[frames[i]] = ++count;
            json_begin_item(out, "{");
            json_put_text(out, "name", profile_text(profile, frames[i]));
            if (sites->all.items[i].file)
                json_put_text(out, "file", profile_text(profile, sites->all.items[i].file));
            buffer_printf(out, "}");
        }
        frames[i] = numbers[frames[i]] - 1;
    }
    buffer_printf(out, "]}");
    return frames;
}

static void add_cell(struct lane *lane, const site_list *stack, const uint32_t *frames,
                     int64_t value)
{
    json_begin_item(&lane->samples, "[");
    for (size_t i = 0; i < stack->count; i++)
        buffer_printf(&lane->samples, "%s%u", i ? "," : "", frames[stack->items[i]]);
    buffer_printf(&lane->samples, "]");
    buffer_printf(&lane->weights, "%s%" PRId64, lane->total ? "," : "", value);
    lane->total += value;
}

static int largest_first(const void *a, const void *b)
{
    return COMPARE(((const struct lane *)b)->total, ((const struct lane *)a)->total);
}

static void put_lane(const struct merge *merge, const struct lane *lane, struct buffer *out)
{
    static const char *const units[] = {"nanoseconds", "microseconds", "milliseconds", "seconds",
                                        "bytes"};
    const char *unit = "none";
    for (size_t i = 0; i < COUNT_OF(units); i++)
        unit = strcmp(shown_unit(merge), units[i]) == 0 ? units[i] : unit;
    json_begin_item(out, "{");
    json_put_text(out, "type", "sampled");
    json_put_text(out, "name",
                  lane->group ? profile_text(&merge->pool.profile, lane->group) : NO_GROUP);
    json_put_text(out, "unit", unit);
    buffer_printf(out,
                  ", \"startValue\": 0, \"endValue\": %" PRId64 ", \"samples\": [%s], "
                  "\"weights\": [%s]}",
                  lane->total, lane->samples.data, lane->weights.data);
}

void format_speedscope(struct merge *merge, enum site_view view, struct buffer *out)
{
    struct profile *profile = &merge->pool.profile;
    struct sites sites;
    sites_build(&sites, profile, &merge->sightings);
    buffer_printf(out, "{");
    json_put_text(out, "$schema", "https://www.speedscope.app/file-format-schema.json");
    json_put_text(out, "exporter", PACKAGE_STRING);
    AUTO_FREE uint32_t *frames = put_frames(&sites, profile, view, out);
    AUTO_FREE struct lane *lanes = allocate(merge->classes.count, sizeof *lanes);
    site_list stack = {0};
    ARRAY_EACH (slice, merge->timeline.slices) {
        slice_tidy(slice);
        ARRAY_EACH (cell, slice->cells) {
            const struct profile_sample *sample = &profile->samples.items[cell->sample];
            sites_of_stack(&sites, sample, &stack);
            lanes[sample->label_set].group = merge_class(merge, sample).group;
            if (cell->value > 0)
                add_cell(&lanes[sample->label_set], &stack, frames, cell->value);
        }
    }
    qsort(lanes, merge->classes.count, sizeof *lanes, largest_first);
    buffer_printf(out, ", \"profiles\": [");
    for (struct lane *lane = lanes; lane < lanes + merge->classes.count && lane->total; lane++) {
        put_lane(merge, lane, out);
        buffer_free(&lane->samples);
        buffer_free(&lane->weights);
    }
    buffer_printf(out, "]}\n");
    ARRAY_FREE(stack);
    sites_free(&sites);
}
