#include "export/report/merge.h"

#include "compat/buffer.h"
#include "compat/clock.h"
#include "export/report/rounding.h"

enum {
    PAGE_SLICES = 300,   /* a day in steps of 5 minutes */
    TEXT_SLICES = 11000, /* a week by the minute */
    MAX_COMMENTS = 32,
    MAX_TRIGGER_MARKS = 10000,
};

/* Each leaves room to add two. */
#define MAX_MAGNITUDE 4e18
#define MAX_TIME (INT64_MAX / 2)
#define MAX_DURATION (MAX_TIME / 16)
/* In one profile, inlined calls included; and in the merge. */
#define MAX_FRAMES (256 * MIB)

/* Adding one profile. */
struct addition {
    struct merge *merge;
    struct import import;
    enum side side;
    size_t columns[PROFILE_MAX_VALUE_TYPES]; /* the source's for each of ours, or NO_COLUMN */
    size_t count_column;
    struct time_span whole; /* of the source */
    uint32_t *sets; /* the merge's for each label set, or PROFILE_NONE if it is filtered out */
    uint8_t *marks; /* by location; NULL if no function is filtered */
};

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

/* The column of `in` that has the type and the unit of one of `of`, or NO_COLUMN. */
static size_t find_like(const struct profile *in, const struct profile *of, size_t column)
{
    struct value_type type = of->value_types[column];
    size_t found = profile_find_column(in, profile_text(of, type.type));
    bool is_like = found != NO_COLUMN && strcmp(profile_text(in, in->value_types[found].unit),
                                                profile_text(of, type.unit)) == 0;
    return is_like ? found : NO_COLUMN;
}

bool merge_matches(const struct merge *merge, const struct profile *profile, struct error *error)
{
    const struct profile *sum = &merge->pool.profile;
    if (!sum->value_type_count || find_like(profile, sum, merge->column) != NO_COLUMN)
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

static bool check_limits(struct merge *merge, const struct profile *profile, struct error *error)
{
    double magnitude = merge->magnitude;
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

static struct value_type import_type(struct import *import, struct value_type type)
{
    uint32_t name = import_string(import, type.type);
    return (struct value_type){name, import_string(import, type.unit)};
}

/* The samples so far get a value of 0 for it. */
static void add_column(struct addition *addition, size_t source_column)
{
    struct profile *profile = &addition->merge->pool.profile;
    size_t before = profile->value_type_count++;
    profile->value_types[before] =
        import_type(&addition->import, addition->import.source->value_types[source_column]);
    ARRAY_RESERVE(profile->values, profile->samples.count);
    profile->values.count += profile->samples.count;
    for (size_t i = profile->samples.count; i-- > 0;) {
        int64_t *values = &profile->values.items[i * (before + 1)];
        memmove(values, &profile->values.items[i * before], before * sizeof *values);
        values[before] = 0;
    }
}

static void adopt_types(struct addition *addition)
{
    struct merge *merge = addition->merge;
    const struct profile *source = addition->import.source;
    struct profile *profile = &merge->pool.profile;
    size_t shown = merge->plan.value_type ? profile_find_column(source, merge->plan.value_type)
                                          : profile_default_column(source);
    for (size_t i = 0; i < source->value_type_count; i++) {
        merge->column = i == shown ? profile->value_type_count : merge->column;
        if (i == shown || (merge->plan.detail == KEEP_ALL && !merge->plan.value_type))
            add_column(addition, i);
    }
    profile->period_type = import_type(&addition->import, source->period_type);
    if (source->default_value_type == source->value_types[shown].type)
        profile->default_value_type = profile->value_types[merge->column].type;
}

/* A history has more events in some windows than in others. */
static void match_columns(struct addition *addition)
{
    struct merge *merge = addition->merge;
    const struct profile *source = addition->import.source;
    struct profile *profile = &merge->pool.profile;
    for (size_t i = 0; i < source->value_type_count; i++) {
        const char *type = profile_text(source, source->value_types[i].type);
        if (merge->plan.detail == KEEP_ALL && !merge->plan.value_type &&
            profile->value_type_count < PROFILE_MAX_VALUE_TYPES &&
            profile_find_column(profile, type) == NO_COLUMN) {
            add_column(addition, i);
            profile->default_value_type = profile->value_types[merge->column].type;
        }
    }
    for (size_t i = 0; i < profile->value_type_count; i++)
        addition->columns[i] = find_like(source, profile, i);
    addition->count_column = profile_find_column(source, TYPE_SAMPLES);
}

static void add_comment(struct addition *addition, uint32_t comment)
{
    struct profile *profile = &addition->merge->pool.profile;
    if (counters_read(&addition->merge->counters, profile_text(addition->import.source, comment)) ||
        profile->comments.count == MAX_COMMENTS)
        return;
    uint32_t imported = import_string(&addition->import, comment);
    ARRAY_EACH (held, profile->comments)
        if (*held == imported)
            return;
    ARRAY_PUSH(profile->comments, imported);
}

static uint32_t group_of(struct merge *merge, const struct profile *source, uint32_t set)
{
    char room[LABEL_NUMBER_SIZE];
    const char *value = label_lookup(source, set, merge->plan.group_key, room);
    if (*value || strcmp(merge->plan.group_key, GROUP_PROCESS) != 0)
        return profile_string(&merge->pool.profile, value);
    const char *comm = profile_text(source, profile_label_text(source, set, LABEL_COMM));
    const char *pid = label_lookup(source, set, LABEL_PID, room);
    AUTO_FREE char *both = *pid ? format_string("%s (%s)", comm, pid) : copy_string(comm);
    return profile_string(&merge->pool.profile, both);
}

static uint32_t add_label_set(struct addition *addition, uint32_t position)
{
    struct merge *merge = addition->merge;
    struct import *import = &addition->import;
    const struct profile *source = import->source;
    struct profile *profile = &merge->pool.profile;
    struct profile_label_set set = source->label_sets.items[position];
    bool was_base = profile_label_text(source, position, LABEL_BASE);
    struct sample_class class = {.side = was_base ? SIDE_BASE : addition->side};
    AUTO_FREE struct profile_label *labels = allocate(set.label_count + 2, sizeof *labels);
    size_t count = 0;
    for (; merge->plan.detail == KEEP_ALL && count < set.label_count; count++) {
        labels[count] = source->labels.items[set.first_label + count];
        labels[count].key = import_string(import, labels[count].key);
        labels[count].text = import_string(import, labels[count].text);
        labels[count].unit = import_string(import, labels[count].unit);
    }
    if (merge->plan.detail != KEEP_ALL)
        labels[count++].text = class.group = group_of(merge, source, position);
    if (class.side == SIDE_BASE && !(was_base && merge->plan.detail == KEEP_ALL)) {
        labels[count].key = profile_string(profile, LABEL_BASE);
        labels[count++].text = profile_string(profile, "true");
    }
    uint32_t added = profile_label_set(profile, labels, count);
    if (added == merge->classes.count)
        ARRAY_PUSH(merge->classes, class);
    if (class.side == SIDE_MAIN)
        string_table_add(&merge->hosts,
                         profile_text(source, profile_label_text(source, position, LABEL_HOST)));
    return added;
}

static void apply_filter(struct addition *addition)
{
    struct filter *filter = &addition->merge->filter;
    const struct profile *source = addition->import.source;
    addition->sets = allocate(source->label_sets.count, sizeof *addition->sets);
    for (uint32_t i = 0; i < source->label_sets.count; i++)
        addition->sets[i] =
            filter_takes_labels(filter, source, i) ? add_label_set(addition, i) : PROFILE_NONE;
    if (!filter->focus.text && !filter->ignore.text)
        return;
    addition->marks = allocate(source->locations.count, 1);
    for (uint32_t i = 0; i < source->locations.count; i++)
        addition->marks[i] = (uint8_t)filter_mark_location(filter, source, i);
}

static bool is_selected(const struct addition *addition, const struct profile_sample *sample)
{
    unsigned marks = 0;
    for (uint32_t i = 0; addition->marks && i < sample->frame_count; i++)
        marks |= addition->marks[addition->import.source->frames.items[sample->first_frame + i]];
    return addition->sets[sample->label_set] != PROFILE_NONE &&
           filter_takes_stack(&addition->merge->filter, marks);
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
    struct merge *merge = addition->merge;
    const struct profile *source = addition->import.source;
    struct profile *profile = &merge->pool.profile;
    int sign = slice ? 1 : -1;
    ARRAY_EACH (sample, source->samples) {
        struct shares shares = shares_of(addition, sample, piece);
        int64_t parts[PROFILE_MAX_VALUE_TYPES];
        if (!take_parts(addition, profile_values(source, sample), shares, parts))
            continue;
        int64_t value = sign * parts[merge->column];
        merge->unfiltered_total += slice ? value : 0;
        if (!is_selected(addition, sample))
            continue;
        uint32_t set = addition->sets[sample->label_set];
        uint32_t position = import_sample(&addition->import, sample, set);
        sightings_add(&merge->sightings, sample, merge->classes.items[set].side == SIDE_BASE,
                      profile, &profile->samples.items[position]);
        int64_t *sums = profile_values(profile, &profile->samples.items[position]);
        for (size_t i = 0; i < profile->value_type_count; i++)
            sums[i] += sign * parts[i];
        if (!slice || merge->classes.items[set].side == SIDE_BASE) {
            merge->sides[SIDE_BASE].total -= value;
            continue;
        }
        merge->sides[SIDE_MAIN].total += value;
        slice->span.total += value;
        merge->sample_count +=
            part_of(profile_values(source, sample), addition->count_column, shares);
        if (merge->plan.detail == KEEP_TIMELINE)
            ARRAY_PUSH(slice->cells, (struct cell){value, position});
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
    size_t most = merge->plan.detail == KEEP_TIMELINE ? PAGE_SLICES : TEXT_SLICES;
    if (!has_seconds(addition->import.source) || merge->plan.detail == KEEP_ALL ||
        type_is_level(profile_text(sum, sum->value_types[merge->column].type))) {
        timeline_widen_for(&merge->timeline, span->end - span->start);
        add_samples(addition, span, timeline_add(&merge->timeline, span, most));
        return;
    }
    for (int64_t start = span->start; start < span->end;) {
        struct time_span piece =
            span_between(start, timeline_end_of_piece(&merge->timeline, span, start));
        add_samples(addition, &piece, timeline_add(&merge->timeline, &piece, most));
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
    if (!check_limits(merge, profile, error))
        return false;
    struct addition addition = {.merge = merge, .side = side, .whole = span_of(profile)};
    merge->pool.keeps_addresses = merge->plan.detail == KEEP_ALL;
    import_begin(&addition.import, &merge->pool, profile);
    struct profile *sum = &merge->pool.profile;
    if (!sum->value_type_count)
        adopt_types(&addition);
    match_columns(&addition);
    if (profile->period > 0 && (!sum->period || profile->period < sum->period))
        sum->period = profile->period;

    struct time_span span =
        has_seconds(profile) ? clipped(&addition.whole, merge->plan.clips[side]) : addition.whole;
    span_add(&merge->sides[side], &span);
    apply_filter(&addition);
    sightings_begin(&merge->sightings, profile);
    if (side == SIDE_MAIN) {
        ARRAY_EACH (comment, profile->comments)
            add_comment(&addition, *comment);
        mark_trigger(&addition);
        add_to_timeline(&addition, &span);
    } else {
        add_samples(&addition, &span, NULL);
    }
    sightings_end(&merge->sightings);
    free(addition.sets);
    free(addition.marks);
    import_end(&addition.import);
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
