#include "export/report/addition.h"

enum {
    PAGE_SLICES = 300,   /* a day in steps of 5 minutes */
    TEXT_SLICES = 11000, /* a week by the minute */
    MAX_COMMENTS = 32,
    MAX_HOSTS_IN_PROFILE = 4096,
};

size_t find_like_column(const struct profile *in, const struct profile *of, size_t column)
{
    struct value_type type = of->value_types[column];
    size_t found = profile_find_column(in, profile_text(of, type.type));
    bool is_like = found != NO_COLUMN && strcmp(profile_text(in, in->value_types[found].unit),
                                                profile_text(of, type.unit)) == 0;
    return is_like ? found : NO_COLUMN;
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
        addition->columns[i] = find_like_column(source, profile, i);
    addition->count_column = profile_find_column(source, TYPE_SAMPLES);
}

void addition_add_comment(struct addition *addition, uint32_t comment)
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
    size_t count = merge->plan.detail == KEEP_ALL ? set.label_count : 1;
    if (merge->plan.detail == KEEP_ALL)
        import_labels(import, position, labels);
    else
        labels[0].text = class.group = group_of(merge, source, position);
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

static void list_hosts(struct addition *addition)
{
    const struct profile *source = addition->import.source;
    AUTO_FREE bool *is_listed = allocate(string_table_count(&source->strings), sizeof(bool));
    for (uint32_t i = 0; i < source->label_sets.count; i++) {
        uint32_t host = profile_label_text(source, i, LABEL_HOST);
        if (host && !is_listed[host] && addition->hosts.count < MAX_HOSTS_IN_PROFILE)
            ARRAY_PUSH(addition->hosts,
                       string_table_add(&addition->merge->all_hosts, profile_text(source, host)));
        is_listed[host] = true;
    }
}

void addition_begin(struct addition *addition, struct merge *merge, const struct profile *source,
                    enum side side)
{
    *addition = (struct addition){.merge = merge, .side = side, .whole = span_of(source)};
    merge->pool.keeps_addresses = merge->plan.detail == KEEP_ALL;
    import_begin(&addition->import, &merge->pool, source);
    if (!merge->pool.profile.value_type_count)
        adopt_types(addition);
    match_columns(addition);
    apply_filter(addition);
    list_hosts(addition);
    addition->places = allocate(source->samples.count, sizeof *addition->places);
    sightings_begin(&merge->sightings, source);
}

void addition_end(struct addition *addition)
{
    sightings_end(&addition->merge->sightings);
    ARRAY_FREE(addition->hosts);
    free(addition->sets);
    free(addition->marks);
    free(addition->places);
    import_end(&addition->import);
}

/* Hosts ran side by side as far as the times from their first to their last profile overlap. */
void addition_add_span(struct addition *addition, const struct time_span *span, int64_t period)
{
    struct merge *merge = addition->merge;
    struct time_span *side = &merge->sides[addition->side];
    struct profile *sum = &merge->pool.profile;
    if (period > 0 && (!sum->period || period < sum->period))
        sum->period = period;
    span_add(side, span);
    ARRAY_EACH (host, addition->hosts) {
        size_t at = (size_t)*host * SIDE_COUNT + addition->side;
        while (merge->host_spans.count <= at)
            ARRAY_PUSH(merge->host_spans, (struct time_span){0});
        struct time_span *own = &merge->host_spans.items[at];
        int64_t before = own->end - own->start;
        span_add(own, span);
        merge->host_time[addition->side] += (double)(own->end - own->start - before);
    }
    if (side->end > side->start)
        side->hosts = merge->host_time[addition->side] / (double)(side->end - side->start);
}

struct time_slice *addition_slice(struct addition *addition, const struct time_span *piece)
{
    struct merge *merge = addition->merge;
    if (addition->side == SIDE_BASE)
        return NULL;
    struct time_slice *slice = timeline_add(
        &merge->timeline, piece, merge->plan.detail == KEEP_TIMELINE ? PAGE_SLICES : TEXT_SLICES);
    ARRAY_EACH (host, addition->hosts)
        slice_add_host(slice, *host);
    return slice;
}

static uint32_t find_place(struct addition *addition, const struct profile_sample *sample)
{
    struct merge *merge = addition->merge;
    struct profile *profile = &merge->pool.profile;
    if (!is_selected(addition, sample))
        return FILTERED_OUT;
    uint32_t set = addition->sets[sample->label_set];
    uint32_t position = import_sample(&addition->import, sample, set);
    sightings_add(&merge->sightings, sample, merge->classes.items[set].side == SIDE_BASE, profile,
                  &profile->samples.items[position]);
    return FIRST_PLACE + position;
}

void addition_add(struct addition *addition, uint32_t sample, const int64_t *parts, int64_t count,
                  struct time_slice *slice)
{
    struct merge *merge = addition->merge;
    struct profile *profile = &merge->pool.profile;
    int sign = slice ? 1 : -1;
    int64_t value = sign * parts[merge->column];
    merge->unfiltered_total += slice ? value : 0;
    if (addition->places[sample] == NOT_YET_SEEN)
        addition->places[sample] =
            find_place(addition, &addition->import.source->samples.items[sample]);
    if (addition->places[sample] == FILTERED_OUT)
        return;
    uint32_t position = addition->places[sample] - FIRST_PLACE;
    int64_t *sums = &profile->values.items[position * profile->value_type_count];
    for (size_t i = 0; i < profile->value_type_count; i++)
        sums[i] += sign * parts[i];
    if (!slice || merge_class(merge, &profile->samples.items[position]).side == SIDE_BASE) {
        merge->sides[SIDE_BASE].total -= value;
        return;
    }
    merge->sides[SIDE_MAIN].total += value;
    slice->span.total += value;
    merge->sample_count += count;
    if (merge->plan.detail == KEEP_TIMELINE)
        slice_add_cell(&merge->timeline, slice, (struct cell){value, position});
}
