#include "export/backends/slicer.h"

#include "compat/buffer.h"
#include "compat/clock.h"
#include "compat/text.h"
#include "export/value_groups.h"

/* The most that each part takes in a pprof of under 2 MiB, whose ids fit three bytes. */
enum {
    HEADER_COST = 512,
    STRING_COST = 4,
    MAPPING_COST = 64,
    FUNCTION_COST = 24,
    LOCATION_COST = 24,
    LINE_COST = 12,
    SAMPLE_COST = 12,
    FRAME_COST = 3,
    VALUE_COST = 10,
    LABEL_COST = 21,
    TIMESTAMP_COST = 8,
};

/* Lower numbers in the name of a spooled file counted other slices, so it is sent from its start.
 */
#define FIRST_BY_RESOURCE 1000

struct ranked_sample {
    uint32_t group, series, position;
};

/* Where an item of the whole profile is in the slice, if `filling` is the current one. */
struct copy {
    uint32_t filling, position;
};

struct slicer {
    const struct profile *whole;
    struct slice_limits limits;
    struct value_group groups[PROFILE_MAX_VALUE_TYPES];
    ARRAY(struct ranked_sample) order;
    size_t next;

    struct slice slice;
    const struct value_group *group;
    uint32_t filling;
    uint32_t earlier_slices; /* of the same series */
    size_t cost;
    struct copy *mappings, *locations, *label_sets;
    ARRAY(uint32_t) frames;
    ARRAY(struct profile_line) lines;
    ARRAY(struct profile_label) labels;
};

static int compare_ranks(const void *first, const void *second)
{
    const struct ranked_sample *a = first;
    const struct ranked_sample *b = second;
    if (a->group != b->group)
        return COMPARE(a->group, b->group);
    return a->series != b->series ? COMPARE(a->series, b->series)
                                  : COMPARE(a->position, b->position);
}

static bool is_among(const char *key, const char *const *keys, size_t count)
{
    while (count--)
        if (strcmp(key, keys[count]) == 0)
            return true;
    return false;
}

/* Resource attributes have dots in their keys. Most would make a series of each process, and
 * Pyroscope refuses a series with over 30 labels. A goroutine's would make one of each request. */
static bool is_left_out(const struct slicer *slicer, const char *key)
{
    static const char *const kept[] = {"service.version", "deployment.environment.name"};
    if (slicer->limits.series == SERIES_BY_RESOURCE)
        return text_after(key, LABEL_PREFIX_PPROF);
    return slicer->limits.series != SERIES_NONE && strchr(key, '.') &&
           !is_among(key, kept, COUNT_OF(kept));
}

static bool belongs_to_series(const struct slicer *slicer, struct profile_label label)
{
    static const char *const of_requests[] = {LABEL_TRACE, LABEL_SPAN};
    static const char *const of_threads[] = {LABEL_COMM, LABEL_THREAD, LABEL_STACK};
    static const char *const of_waits[] = {LABEL_STATE, LABEL_WAIT};
    static const char *const of_units[] = {LABEL_UNIT, LABEL_CONTAINER};
    const char *key = profile_text(slicer->whole, label.key);
    const enum series_choice choice = slicer->limits.series;
    if (choice == SERIES_NONE || !label.text || is_left_out(slicer, key) ||
        is_among(key, of_requests, COUNT_OF(of_requests)))
        return false;
    return choice == SERIES_BY_LABELS ||
           (!is_among(key, of_threads, COUNT_OF(of_threads)) &&
            !is_among(key, choice == SERIES_BY_RESOURCE ? of_waits : of_units, 2));
}

/* Numbers each label set by its series. The caller frees the array. */
static uint32_t *number_series(const struct slicer *slicer)
{
    const struct profile *whole = slicer->whole;
    uint32_t *numbers = allocate(whole->label_sets.count, sizeof *numbers);
    struct string_table names = {0};
    ARRAY_EACH (set, whole->label_sets) {
        AUTO_BUFFER struct buffer name = {0};
        buffer_append(&name, "", 0);
        for (uint32_t i = 0; i < set->label_count; i++) {
            struct profile_label label = whole->labels.items[set->first_label + i];
            if (belongs_to_series(slicer, label))
                buffer_printf(&name, "%u=%u ", label.key, label.text);
        }
        numbers[set - whole->label_sets.items] = string_table_add(&names, name.data);
    }
    string_table_free(&names);
    return numbers;
}

struct slicer *slicer_create(const struct profile *whole, struct slice_limits limits)
{
    struct slicer *slicer = NEW(struct slicer);
    slicer->whole = whole;
    slicer->limits = limits;
    slicer->slice.number = limits.series == SERIES_BY_RESOURCE ? FIRST_BY_RESOURCE : 0;
    slicer->mappings = allocate(whole->mappings.count, sizeof(struct copy));
    slicer->locations = allocate(whole->locations.count, sizeof(struct copy));
    slicer->label_sets = allocate(whole->label_sets.count, sizeof(struct copy));
    AUTO_FREE uint32_t *series = number_series(slicer);
    size_t group_count =
        (limits.series == SERIES_BY_RESOURCE ? find_lone_values
                                             : find_value_groups)(whole, slicer->groups);
    for (uint32_t group = 0; group < group_count; group++) {
        for (uint32_t i = 0; i < whole->samples.count; i++) {
            const struct profile_sample *sample = &whole->samples.items[i];
            if (group_count == 1 ||
                value_group_has(&slicer->groups[group], profile_values(whole, sample)))
                ARRAY_PUSH(slicer->order,
                           (struct ranked_sample){group, series[sample->label_set], i});
        }
    }
    ARRAY_SORT(slicer->order, compare_ranks);
    return slicer;
}

void slicer_destroy(struct slicer *slicer)
{
    profile_free(&slicer->slice.profile);
    ARRAY_FREE(slicer->slice.series);
    ARRAY_FREE(slicer->frames);
    ARRAY_FREE(slicer->lines);
    ARRAY_FREE(slicer->labels);
    free(slicer->mappings);
    free(slicer->locations);
    free(slicer->label_sets);
    ARRAY_FREE(slicer->order);
    free(slicer);
}

static uint32_t copy_text(struct slicer *slicer, uint32_t string)
{
    struct string_table *strings = &slicer->slice.profile.strings;
    const char *text = profile_text(slicer->whole, string);
    size_t known = string_table_count(strings);
    uint32_t copied = string_table_add(strings, text);
    if (copied == known)
        slicer->cost += STRING_COST + strlen(text);
    return copied;
}

/* True if the item is not in this slice yet; the caller then sets its position. */
static bool is_new(const struct slicer *slicer, struct copy *copy)
{
    bool missing = copy->filling != slicer->filling;
    copy->filling = slicer->filling;
    return missing;
}

static uint32_t copy_mapping(struct slicer *slicer, uint32_t position)
{
    if (position == PROFILE_NONE)
        return PROFILE_NONE;
    struct copy *copy = &slicer->mappings[position];
    if (is_new(slicer, copy)) {
        struct profile_mapping mapping = slicer->whole->mappings.items[position];
        mapping.filename = copy_text(slicer, mapping.filename);
        mapping.build_id = copy_text(slicer, mapping.build_id);
        mapping.htlhash =
            slicer->limits.series == SERIES_BY_RESOURCE ? copy_text(slicer, mapping.htlhash) : 0;
        copy->position = (uint32_t)slicer->slice.profile.mappings.count;
        ARRAY_PUSH(slicer->slice.profile.mappings, mapping);
        slicer->cost += MAPPING_COST;
    }
    return copy->position;
}

static uint32_t copy_function(struct slicer *slicer, uint32_t position)
{
    struct profile_function function = slicer->whole->functions.items[position];
    function.name = copy_text(slicer, function.name);
    function.system_name = copy_text(slicer, function.system_name);
    function.filename = copy_text(slicer, function.filename);
    size_t known = slicer->slice.profile.functions.count;
    function.defined_in = 0; /* no server reads it */
    uint32_t copied = profile_function(&slicer->slice.profile, function);
    slicer->cost += copied == known ? FUNCTION_COST : 0;
    return copied;
}

static uint32_t copy_location(struct slicer *slicer, uint32_t position)
{
    struct copy *copy = &slicer->locations[position];
    if (!is_new(slicer, copy))
        return copy->position;
    const struct profile_location *location = &slicer->whole->locations.items[position];
    slicer->lines.count = 0;
    for (uint32_t i = 0; i < location->line_count; i++) {
        struct profile_line line = slicer->whole->lines.items[location->first_line + i];
        line.function = copy_function(slicer, line.function);
        ARRAY_PUSH(slicer->lines, line);
    }
    struct profile *part = &slicer->slice.profile;
    copy->position =
        profile_add_location(part, copy_mapping(slicer, location->mapping), location->address);
    profile_set_lines(part, copy->position, slicer->lines.items, slicer->lines.count);
    slicer->cost += LOCATION_COST + location->line_count * LINE_COST;
    return copy->position;
}

static uint32_t copy_label_set(struct slicer *slicer, uint32_t position)
{
    struct copy *copy = &slicer->label_sets[position];
    if (!is_new(slicer, copy))
        return copy->position;
    struct profile_label_set set = slicer->whole->label_sets.items[position];
    slicer->labels.count = 0;
    for (uint32_t i = 0; i < set.label_count; i++) {
        struct profile_label label = slicer->whole->labels.items[set.first_label + i];
        if ((belongs_to_series(slicer, label) && slicer->limits.series != SERIES_BY_RESOURCE) ||
            is_left_out(slicer, profile_text(slicer->whole, label.key)))
            continue;
        label.key = copy_text(slicer, label.key);
        label.text = copy_text(slicer, label.text);
        label.unit = copy_text(slicer, label.unit);
        ARRAY_PUSH(slicer->labels, label);
    }
    return copy->position = profile_label_set(&slicer->slice.profile, slicer->labels.items,
                                              slicer->labels.count);
}

/* Returns how many frames are left. */
static size_t shorten_stack(struct slicer *slicer, size_t count)
{
    const size_t most = slicer->limits.frames;
    if (!most || count <= most)
        return count;
    struct profile *part = &slicer->slice.profile;
    uint32_t *middle = slicer->frames.items + most / 2;
    *middle = profile_add_location(part, PROFILE_NONE, 0);
    profile_set_name(part, *middle, FRAME_LEFT_OUT);
    memmove(middle + 1, middle + 1 + count - most, (most - most / 2 - 1) * sizeof *middle);
    return most;
}

static void copy_sample(struct slicer *slicer, const struct profile_sample *sample)
{
    const struct profile *whole = slicer->whole;
    struct profile *part = &slicer->slice.profile;
    ARRAY_RESERVE(slicer->frames, sample->frame_count);
    for (uint32_t i = 0; i < sample->frame_count; i++)
        slicer->frames.items[i] =
            copy_location(slicer, whole->frames.items[sample->first_frame + i]);
    uint32_t set = copy_label_set(slicer, sample->label_set);
    int64_t values[PROFILE_MAX_VALUE_TYPES] = {0};
    for (size_t i = 0; i < slicer->group->count; i++)
        values[i] = profile_values(whole, sample)[slicer->group->columns[i]];
    profile_add_sample(part, slicer->frames.items, shorten_stack(slicer, sample->frame_count), set,
                       values);
    if (slicer->limits.series == SERIES_BY_RESOURCE && value_group_is_cpu(slicer->group))
        slicer->cost += (size_t)MAX(MIN(values[0] / part->period, INT32_MAX), 0) * TIMESTAMP_COST;
    slicer->cost += SAMPLE_COST + sample->frame_count * FRAME_COST +
                    part->value_type_count * VALUE_COST +
                    part->label_sets.items[set].label_count * LABEL_COST;
}

static struct value_type copy_type(struct slicer *slicer, struct value_type type)
{
    type.type = copy_text(slicer, type.type);
    type.unit = copy_text(slicer, type.unit);
    return type;
}

static void name_series(struct slicer *slicer, const struct profile_sample *sample)
{
    const struct profile *whole = slicer->whole;
    struct slice *slice = &slicer->slice;
    const char *name = series_name_of(slicer->group);
    slice->series.count = 0;
    ARRAY_PUSH(slice->series, (struct series_label){"__name__", name});
    /* Pyroscope would take these for Go's running totals (isDelta in pkg/phlaredb/delta.go). */
    if (slicer->limits.series == SERIES_BY_SERVICE && strcmp(name, "memory") == 0)
        ARRAY_PUSH(slice->series, (struct series_label){"__delta__", "false"});
    struct profile_label_set set = whole->label_sets.items[sample->label_set];
    for (uint32_t i = 0; i < set.label_count; i++) {
        struct profile_label label = whole->labels.items[set.first_label + i];
        if (belongs_to_series(slicer, label))
            ARRAY_PUSH(slice->series, (struct series_label){profile_text(whole, label.key),
                                                            profile_text(whole, label.text)});
    }
}

static void begin_slice(struct slicer *slicer)
{
    const struct profile *whole = slicer->whole;
    struct profile *part = &slicer->slice.profile;
    profile_free(part);
    slicer->cost = HEADER_COST;
    const struct value_group *group = slicer->group;
    part->value_type_count = group->count;
    for (size_t i = 0; i < group->count; i++)
        part->value_types[i] = copy_type(slicer, whole->value_types[group->columns[i]]);
    if (group->count == whole->value_type_count)
        part->default_value_type = copy_text(slicer, whole->default_value_type);
    part->period_type.type = profile_string(part, group->period_type);
    part->period_type.unit = profile_string(part, group->period_unit);
    part->period = group->period;
    part->duration_ns = whole->duration_ns;
    /* Of profiles with equal labels in one millisecond, Pyroscope 1 keeps one. */
    part->time_ns =
        (int64_t)((uint64_t)whole->time_ns + slicer->earlier_slices * (uint64_t)NS_PER_MS);
}

/* Fills the slice with at most `most` samples, and stops after the one that passes the size. */
static size_t fill_slice(struct slicer *slicer, size_t most)
{
    const struct ranked_sample *first = &slicer->order.items[slicer->next];
    slicer->group = &slicer->groups[first->group];
    slicer->filling++;
    begin_slice(slicer);
    name_series(slicer, &slicer->whole->samples.items[first->position]);
    size_t count = 0;
    while (count < most && (!count || slicer->cost <= slicer->limits.bytes) &&
           first[count].series == first->series && first[count].group == first->group)
        copy_sample(slicer, &slicer->whole->samples.items[first[count++].position]);
    return count;
}

const struct slice *slicer_next(struct slicer *slicer)
{
    size_t left = slicer->order.count - slicer->next;
    if (!left)
        return NULL;
    const struct ranked_sample *first = &slicer->order.items[slicer->next];
    bool goes_on =
        slicer->next && first[-1].series == first->series && first[-1].group == first->group;
    slicer->earlier_slices = goes_on ? slicer->earlier_slices + 1 : 0;
    slicer->slice.number += slicer->next > 0;
    size_t count = fill_slice(slicer, MIN(left, slicer->limits.samples));
    if (count > 1 && slicer->cost > slicer->limits.bytes)
        count = fill_slice(slicer, count - 1);
    slicer->next += count;
    return &slicer->slice;
}
