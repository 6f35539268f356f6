#include "export/report/merge.h"

#include "compat/buffer.h"
#include "compat/clock.h"
#include "export/report/addition.h"
#include "export/report/rounding.h"

#define MAX_TRIGGER_MARKS 10000

/* Each leaves room to add two. */
#define MAX_MAGNITUDE 4e18
#define MAX_TIME (INT64_MAX / 2)
#define MAX_DURATION (MAX_TIME / 16)
/* In one profile, inlined calls included; and in the merge. */
#define MAX_FRAMES (256 * MIB)

bool merge_wants(const struct merge *merge, const struct profile *profile)
{
    return merge->plan.value_type
               ? profile_find_column(profile, merge->plan.value_type) != NO_COLUMN
               : profile->value_type_count > 0;
}

static void describe_types(const struct profile *profile, struct buffer *out)
{
    for (size_t i = 0; i < profile->value_type_count; i++)
        buffer_printf(out, "%s%s/%s", out->size ? " " : "",
                      profile_text(profile, profile->value_types[i].type),
                      profile_text(profile, profile->value_types[i].unit));
}

bool merge_matches(const struct merge *merge, const struct profile *profile, struct error *error)
{
    const struct profile *sum = &merge->pool.profile;
    if (!sum->value_type_count || find_like_column(profile, sum, merge->column) != NO_COLUMN)
        return true;
    AUTO_BUFFER struct buffer ours = {0};
    AUTO_BUFFER struct buffer theirs = {0};
    describe_types(sum, &ours);
    describe_types(profile, &theirs);
    return FAIL(error,
                "it holds %.200s, but the profiles before it hold %.200s; name profiles of one "
                "type, or choose one with --value",
                theirs.data, ours.data);
}

static double absolute(double number)
{
    return number < 0 ? -number : number;
}

bool merge_has_room(struct merge *merge, const struct profile *profile, double more,
                    struct error *error)
{
    double magnitude = merge->magnitude + more;
    ARRAY_EACH (value, profile->values)
        magnitude += absolute((double)*value);
    uint64_t frames = 0;
    ARRAY_EACH (location, profile->frames)
        frames += profile->locations.items[*location].line_count;
    if (magnitude > MAX_MAGNITUDE)
        return FAIL(error, "its values take the sum past the limit of %g", MAX_MAGNITUDE);
    if (frames > MAX_FRAMES || merge->pool.profile.frames.count > MAX_FRAMES)
        return FAIL(error, "it takes the stacks past the limit of %zu frames", MAX_FRAMES);
    merge->magnitude = magnitude;
    return true;
}

/* The shares of a sample that arose before the start and before the end of a piece of time. */
struct shares {
    double before, by_end;
};

static struct shares shares_of(const struct addition *addition, const struct profile_sample *sample,
                               const struct time_span *piece)
{
    const struct profile *source = addition->import.source;
    const struct time_span *whole = &addition->whole;
    size_t position = (size_t)(sample - source->samples.items);
    if (piece->start == whole->start && piece->end == whole->end)
        return (struct shares){0, 1};
    return (struct shares){
        seconds_share_before(&source->seconds, position, whole->start, whole->end, piece->start),
        seconds_share_before(&source->seconds, position, whole->start, whole->end, piece->end)};
}

static int64_t scaled(int64_t value, double share)
{
    return share >= 1 ? value : round_carrying((double)value * share, &(double){0});
}

/* Rounded so that the parts add up to the value. */
static int64_t part_of(const int64_t *values, size_t column, struct shares shares)
{
    return column == NO_COLUMN
               ? 0
               : scaled(values[column], shares.by_end) - scaled(values[column], shares.before);
}

/* Returns whether any is not 0. */
static bool take_parts(const struct addition *addition, const int64_t *values, struct shares shares,
                       int64_t *parts)
{
    const struct profile *profile = &addition->merge->pool.profile;
    bool has_any = false;
    for (size_t i = 0; i < profile->value_type_count; i++) {
        bool is_whole = (shares.before <= 0 && shares.by_end >= 1) ||
                        type_is_level(profile_text(profile, profile->value_types[i].type));
        parts[i] = part_of(values, addition->columns[i], is_whole ? (struct shares){0, 1} : shares);
        has_any |= parts[i] != 0;
    }
    return has_any;
}

/* `slice` is NULL for the base. */
static void add_samples(struct addition *addition, const struct time_span *piece,
                        struct time_slice *slice)
{
    const struct profile *source = addition->import.source;
    ARRAY_EACH (sample, source->samples) {
        struct shares shares = shares_of(addition, sample, piece);
        const int64_t *values = profile_values(source, sample);
        int64_t parts[PROFILE_MAX_VALUE_TYPES];
        if (take_parts(addition, values, shares, parts))
            addition_add(addition, (uint32_t)(sample - source->samples.items), parts,
                         part_of(values, addition->count_column, shares), slice);
    }
}

static struct time_span span_between(int64_t start, int64_t end)
{
    return (struct time_span){1, start, end, (double)(end - start) / NS_PER_SECOND};
}

/* Slice by slice, while the timeline's are narrower than the profile. */
static void add_to_timeline(struct addition *addition, const struct time_span *span)
{
    struct merge *merge = addition->merge;
    const struct profile *sum = &merge->pool.profile;
    if (!has_seconds(addition->import.source) || merge->plan.detail == KEEP_ALL ||
        type_is_level(profile_text(sum, sum->value_types[merge->column].type))) {
        timeline_widen_for(&merge->timeline, span->end - span->start);
        add_samples(addition, span, addition_slice(addition, span));
        return;
    }
    for (int64_t start = span->start; start < span->end;) {
        struct time_span piece =
            span_between(start, timeline_end_of_piece(&merge->timeline, span, start));
        add_samples(addition, &piece, addition_slice(addition, &piece));
        start = piece.end;
    }
}

static void mark_trigger(struct addition *addition)
{
    struct merge *merge = addition->merge;
    const struct profile *source = addition->import.source;
    uint32_t reason = source->label_sets.count ? profile_label_text(source, 0, LABEL_TRIGGER) : 0;
    if (reason && addition->whole.start && merge->triggers.count < MAX_TRIGGER_MARKS)
        ARRAY_PUSH(merge->triggers,
                   (struct trigger_mark){addition->whole.start, addition->whole.end,
                                         import_string(&addition->import, reason)});
}

struct time_span span_of(const struct profile *profile)
{
    int64_t length = profile->duration_ns <= MAX_DURATION ? MAX(profile->duration_ns, 0) : 0;
    struct time_span span = {.profiles = 1, .seconds = (double)length / NS_PER_SECOND};
    if (profile->time_ns > 0 && profile->time_ns <= MAX_TIME) {
        span.start = profile->time_ns;
        span.end = span.start + length;
    }
    return span;
}

bool has_seconds(const struct profile *profile)
{
    struct time_span span = span_of(profile);
    return profile->seconds.ends.count == profile->samples.count && span.end > span.start;
}

static struct time_span clipped(const struct time_span *span, struct clip clip)
{
    int64_t start = MAX(span->start, clip.since);
    return span_between(start, MAX(clip.until ? MIN(span->end, clip.until) : span->end, start));
}

bool merge_add(struct merge *merge, const struct profile *profile, enum side side,
               struct error *error)
{
    if (!merge_has_room(merge, profile, 0, error))
        return false;
    struct addition addition;
    addition_begin(&addition, merge, profile, side);
    struct time_span span =
        has_seconds(profile) ? clipped(&addition.whole, merge->plan.clips[side]) : addition.whole;
    addition_add_span(&addition, &span, profile->period);
    if (side == SIDE_MAIN) {
        ARRAY_EACH (comment, profile->comments)
            addition_add_comment(&addition, *comment);
        mark_trigger(&addition);
        add_to_timeline(&addition, &span);
    } else {
        add_samples(&addition, &span, NULL);
    }
    addition_end(&addition);
    return true;
}

void merge_free(struct merge *merge)
{
    filter_free(&merge->filter);
    pool_free(&merge->pool);
    sightings_free(&merge->sightings);
    ARRAY_FREE(merge->classes);
    ARRAY_FREE(merge->triggers);
    timeline_free(&merge->timeline);
    string_table_free(&merge->hosts);
    string_table_free(&merge->all_hosts);
    ARRAY_FREE(merge->host_spans);
}

bool merge_is_diff(const struct merge *merge)
{
    return merge->sides[SIDE_BASE].profiles || merge->sides[SIDE_BASE].total;
}

static double measure_of(const struct time_span *span, enum normalization normalization)
{
    return normalization == NORMALIZE_LENGTH  ? span->seconds
           : normalization == NORMALIZE_TOTAL ? (double)span->total
                                              : 1;
}

enum normalization merge_normalization(const struct merge *merge)
{
    enum normalization wanted = merge->plan.normalization;
    bool is_possible = measure_of(&merge->sides[SIDE_MAIN], wanted) > 0 &&
                       measure_of(&merge->sides[SIDE_BASE], wanted) > 0;
    return is_possible ? wanted : NORMALIZE_NONE;
}

double merge_base_scale(const struct merge *merge)
{
    enum normalization normalization = merge_normalization(merge);
    return measure_of(&merge->sides[SIDE_MAIN], normalization) /
           measure_of(&merge->sides[SIDE_BASE], normalization);
}

double merge_worth_of_sample(const struct merge *merge)
{
    const struct profile *profile = &merge->pool.profile;
    struct value_type shown = profile->value_types[merge->column];
    bool is_sampled = shown.type == profile->period_type.type &&
                      shown.unit == profile->period_type.unit && profile->period > 0;
    return is_sampled ? (double)profile->period : 1;
}
