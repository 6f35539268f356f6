/* A profile from anywhere, through every report format. */
#include "export/formats/pprof.h"

#include "agent/report/inventory.h"
#include "export/formats/any_format.h"
#include "export/report/formats.h"
#include "tests/fuzz/sample_profile.h"

enum format {
    TOP,
    FOLDED,
    HTML,
    PPROF,
    FORMAT_MASK = 3,
    AS_COMPARISON = 4,
    FILTERED = 8,
    VIEW_UNIT = 16,
};

static void require_round_trip(const struct buffer *bytes, size_t sample_count)
{
    struct profile again = {0};
    struct error error;
    REQUIRE(pprof_decode(bytes->data, bytes->size, &again, &error));
    REQUIRE(again.samples.count <= sample_count);
    profile_free(&again);
}

static void format(struct merge *merge, uint8_t mode, struct buffer *out)
{
    enum site_view view = mode / VIEW_UNIT % (VIEW_GROUP + 1);
    struct top_options top = {view, .is_exact = mode >> 7, .terminal = {80, 24, true, true}};
    size_t sample_count = merge->pool.profile.samples.count;
    switch (mode & FORMAT_MASK) {
    case TOP:
        format_top(merge, &top, out);
        break;
    case FOLDED:
        format_folded(merge, view, out);
        break;
    case HTML:
        format_html(merge, 1, out);
        break;
    default:
        format_pprof(merge, out);
        require_round_trip(out, sample_count);
    }
}

static void add(struct merge *merge, struct cursor bytes, enum side side, struct buffer *out)
{
    struct profile profile = {0};
    struct inventory inventory = {0};
    struct error error;
    if (!profile_decode(bytes.at, bytes.left, &profile, &error))
        return;
    if (merge_wants(merge, &profile) && merge_matches(merge, &profile, &error))
        merge_add(merge, &profile, side, &error);
    struct time_span span = span_of(&profile);
    span_add(&inventory.times, &span);
    inventory_add(&inventory, &profile);
    inventory_print(&inventory, out);
    inventory_free(&inventory);
    profile_free(&profile);
}

static bool run(uint8_t mode, struct cursor *input)
{
    static const enum merge_detail details[] = {[HTML] = KEEP_TIMELINE, [PPROF] = KEEP_ALL};
    struct merge merge = {.plan = {details[mode & FORMAT_MASK], LABEL_SERVICE}};
    AUTO_BUFFER struct buffer inventory = {0}, report = {0};
    if (mode & FILTERED) {
        filter_add_condition(&merge.filter, "pid=42");
        pattern_set(&merge.filter.focus, "ma.n");
    }
    enum side second = mode & AS_COMPARISON ? SIDE_BASE : SIDE_MAIN;
    add(&merge, next_part(input), SIDE_MAIN, &inventory);
    add(&merge, next_part(input), second, &inventory);
    if (merge.sides[SIDE_MAIN].profiles && merge.sides[second].profiles &&
        merge.pool.profile.samples.count)
        format(&merge, mode, &report);
    merge_free(&merge);
    return report.size > 0;
}

static void add_seeds(seed_list *seeds)
{
    AUTO_BUFFER struct buffer plain = {0}, packed = {0};
    append_sample_profile(false, &plain);
    append_sample_profile(true, &packed);
    for (int mode = 0; mode < FILTERED; mode++) {
        seed_begin(seeds, mode);
        seed_part(seeds, plain.data, plain.size);
        if (mode & AS_COMPARISON)
            seed_part(seeds, plain.data, plain.size);
    }
    seed_begin(seeds, FILTERED);
    seed_part(seeds, packed.data, packed.size);
}

const struct fuzz_target pprof_target = {"pprof", add_seeds, run};
