/* The samples of a flight recording: those of execution, of allocation, and our own. */
#include "compat/clock.h"
#include "compat/quantity.h"
#include "compat/text.h"
#include "export/formats/any_format.h"
#include "export/formats/jfr.h"
#include "export/frame_kind.h"

#define MAX_FRAMES (64 * MIB)
#define MAX_WEIGHT (UINT64_C(1) << 44)
#define MAX_EVENTS (1 << 24)
#define MAX_PERIOD (60 * NS_PER_SECOND)
#define MAX_SECONDS (1 << 24)

enum measure {
    MEASURE_SAMPLES,
    MEASURE_ALLOCATION,
    MEASURE_OWN,
    MEASURE_COUNT,
};

static const struct event_kind {
    const char *name, *thread, *weight;
    enum measure measure;
} event_kinds[] = {
    {"jdk.ExecutionSample", "sampledThread", NULL, MEASURE_SAMPLES},
    {"jdk.CPUTimeSample", "eventThread", NULL, MEASURE_SAMPLES},
    {"jdk.ObjectAllocationSample", "eventThread", "weight", MEASURE_ALLOCATION},
    {JFR_WEIGHED_EVENT, "eventThread", "weight", MEASURE_OWN},
};

struct taken_event {
    uint32_t sample;
    enum measure measure;
    int64_t time_ns, weight;
};

/* What two things in a chunk, known by their places, have become in the profile. */
struct known_pair {
    const void *place;
    uint64_t detail;
    uint32_t position;
};

struct jfr_reader {
    struct profile *profile;
    struct jfr_chunk chunk;
    ARRAY(struct known_pair) known;
    struct index known_index;
    ARRAY(struct taken_event) events;
    size_t counts[MEASURE_COUNT];
    struct value_type own_type;
    int64_t period, end_ns;
};

/* The position is PROFILE_NONE if the pair is new. The result lasts until the next call. */
static struct known_pair *find_pair(struct jfr_reader *reader, const void *place, uint64_t detail)
{
    uint64_t hash = hash_pair((uintptr_t)place, detail);
    INDEX_EACH_MATCH (match, &reader->known_index, hash)
        if (reader->known.items[match.id].place == place &&
            reader->known.items[match.id].detail == detail)
            return &reader->known.items[match.id];
    index_insert(&reader->known_index, hash, (uint32_t)reader->known.count);
    ARRAY_PUSH(reader->known, (struct known_pair){place, detail, PROFILE_NONE});
    return &reader->known.items[reader->known.count - 1];
}

static const char *text_of(struct jfr_reader *reader, struct jfr_value value, const char *field)
{
    return jfr_text(&reader->chunk, jfr_get(&reader->chunk, value, field));
}

static uint64_t number_of(struct jfr_reader *reader, struct jfr_value value, const char *field)
{
    return jfr_number(jfr_get(&reader->chunk, value, field));
}

static uint32_t find_mapping(struct jfr_reader *reader, const char *name)
{
    struct known_pair *pair = find_pair(reader, NULL, profile_string(reader->profile, name));
    if (pair->position == PROFILE_NONE)
        pair->position = profile_add_mapping(reader->profile, name, "");
    return pair->position;
}

static uint32_t add_location(struct jfr_reader *reader, struct jfr_value frame,
                             struct jfr_value method, uint32_t line)
{
    struct profile *profile = reader->profile;
    AUTO_FREE char *class =
        copy_string(text_of(reader, jfr_get(&reader->chunk, method, "type"), "name"));
    const char *name = text_of(reader, method, "name");
    const char *descriptor = text_of(reader, method, "descriptor");
    bool is_java = strcmp(descriptor, JFR_NATIVE_DESCRIPTOR) != 0;
    for (char *at = class; is_java && (at = strchr(at, '/'));)
        *at = '.';
    bool has_class = is_java && *class;
    AUTO_FREE char *whole =
        format_string("%s%s%s", has_class ? class : "", has_class ? "." : "", name);
    bool is_kernel = !strcmp(text_of(reader, frame, "type"), "Kernel");
    uint32_t mapping = find_mapping(reader, is_java     ? MAPPING_JVM
                                            : is_kernel ? MAPPING_KERNEL
                                                        : class);
    uint32_t location = profile_add_location(profile, mapping, 0);
    struct profile_function function = {.name = profile_string(profile, whole)};
    /* A recording has no files. This one is right but for classes that share a source. */
    if (has_class && line) {
        const char *simple = strrchr(class, '.') ? strrchr(class, '.') + 1 : class;
        AUTO_FREE char *file = format_string("%.*s.java", (int)strcspn(simple, "$"), simple);
        function.filename = profile_string(profile, file);
    }
    profile_set_lines(profile, location,
                      &(struct profile_line){profile_function(profile, function), line}, 1);
    return location;
}

static void add_frames(struct jfr_reader *reader, struct jfr_value stack)
{
    struct profile *profile = reader->profile;
    struct jfr_chunk *chunk = &reader->chunk;
    struct jfr_value frame = jfr_get(chunk, stack, "frames");
    for (uint64_t left = jfr_count(&frame); left-- && !chunk->is_damaged; jfr_skip(chunk, &frame)) {
        struct jfr_value method = jfr_get(chunk, frame, "method");
        uint32_t line = (uint32_t)MAX((int32_t)number_of(reader, frame, "lineNumber"), 0);
        const void *place = method.bytes.at ?: chunk->whole.at;
        if (find_pair(reader, place, line)->position == PROFILE_NONE) {
            uint32_t location = add_location(reader, frame, method, line);
            find_pair(reader, place, line)->position = location;
        }
        ARRAY_PUSH(profile->frames, find_pair(reader, place, line)->position);
        chunk->is_damaged |= profile->frames.count > MAX_FRAMES;
    }
    if (number_of(reader, stack, "truncated")) {
        ARRAY_PUSH(profile->frames, profile_add_location(profile, PROFILE_NONE, 0));
        profile_set_name(profile, (uint32_t)profile->locations.count - 1, FRAME_TRUNCATED);
    }
}

static uint32_t find_sample(struct jfr_reader *reader, struct jfr_value event,
                            const struct event_kind *kind)
{
    struct profile *profile = reader->profile;
    struct jfr_value stack = jfr_get(&reader->chunk, event, "stackTrace");
    struct jfr_value thread = jfr_get(&reader->chunk, event, kind->thread);
    /* Above all lines and strings, which share the table. */
    uint64_t detail =
        ((uint64_t)(uintptr_t)thread.bytes.at * MEASURE_COUNT + kind->measure) | UINT64_C(1) << 63;
    uint32_t position = find_pair(reader, stack.bytes.at, detail)->position;
    if (position != PROFILE_NONE)
        return position;
    const char *name = text_of(reader, thread, "javaName");
    struct profile_label label = {.key = profile_string(profile, LABEL_THREAD)};
    label.text = profile_string(profile, *name ? name : text_of(reader, thread, "osName"));
    struct profile_sample sample = {(uint32_t)profile->frames.count, 0,
                                    profile_label_set(profile, &label, label.text != 0)};
    add_frames(reader, stack);
    sample.frame_count = (uint32_t)profile->frames.count - sample.first_frame;
    ARRAY_PUSH(profile->samples, sample);
    return find_pair(reader, stack.bytes.at, detail)->position =
               (uint32_t)profile->samples.count - 1;
}

static void take_event(struct jfr_reader *reader, struct jfr_value event,
                       const struct event_kind *kind)
{
    struct jfr_chunk *chunk = &reader->chunk;
    double ticks = (double)(int64_t)(number_of(reader, event, "startTime") - chunk->start_ticks);
    double since = ticks / (double)chunk->ticks_per_second * NS_PER_SECOND;
    uint64_t weight = kind->weight ? number_of(reader, event, kind->weight) : 1;
    struct taken_event taken = {find_sample(reader, event, kind), kind->measure,
                                chunk->start_ns +
                                    (int64_t)MAX(MIN(since, (double)chunk->duration_ns), 0),
                                (int64_t)MIN(weight, MAX_WEIGHT)};
    ARRAY_PUSH(reader->events, taken);
    if (!reader->counts[kind->measure]++ && kind->measure == MEASURE_OWN) {
        reader->own_type.type = profile_string(reader->profile, text_of(reader, event, "measure"));
        reader->own_type.unit = profile_string(reader->profile, text_of(reader, event, "unit"));
    }
    chunk->is_damaged |= reader->events.count > MAX_EVENTS;
}

/* The JDK writes a period such as "20 ms", and async-profiler an interval in nanoseconds. */
static void take_setting(struct jfr_reader *reader, struct jfr_value setting)
{
    const struct jfr_type *of = jfr_find_type(&reader->chunk, number_of(reader, setting, "id"));
    const char *name = text_of(reader, setting, "name");
    const char *value = text_of(reader, setting, "value");
    if (!of || strcmp(of->name, event_kinds[0].name) != 0 ||
        (strcmp(name, "period") != 0 && strcmp(name, "interval") != 0))
        return;
    char *unit;
    double period = strtod(value, &unit);
    struct quantity read;
    if (*unit && strcmp(unit, " ns") != 0)
        period = quantity_parse(QUANTITY_DURATION, value, &read) ? read.amount : 0;
    if (period >= 1 && period <= MAX_PERIOD)
        reader->period = (int64_t)period;
}

static bool read_chunk(struct jfr_reader *reader, struct cursor *file)
{
    struct jfr_chunk *chunk = &reader->chunk;
    struct profile *profile = reader->profile;
    jfr_chunk_open(chunk, file);
    for (struct jfr_value event; jfr_next_event(chunk, &event);) {
        if (!strcmp(event.type->name, "jdk.ActiveSetting"))
            take_setting(reader, event);
        for (size_t i = 0; i < COUNT_OF(event_kinds); i++)
            if (!strcmp(event.type->name, event_kinds[i].name))
                take_event(reader, event, &event_kinds[i]);
    }
    if (!chunk->is_damaged) {
        profile->time_ns = MIN(profile->time_ns ?: NEVER, chunk->start_ns);
        reader->end_ns = MAX(reader->end_ns, chunk->start_ns + chunk->duration_ns);
    }
    jfr_chunk_close(chunk);
    return !chunk->is_damaged;
}

static size_t add_column(struct profile *profile, const char *type, const char *unit)
{
    profile->value_types[profile->value_type_count].type = profile_string(profile, type);
    profile->value_types[profile->value_type_count].unit = profile_string(profile, unit);
    return profile->value_type_count++;
}

static int by_sample_and_time(const void *first, const void *second)
{
    const struct taken_event *a = first, *b = second;
    return a->sample != b->sample ? COMPARE(a->sample, b->sample) : COMPARE(a->time_ns, b->time_ns);
}

static void add_seconds(struct jfr_reader *reader)
{
    struct profile *profile = reader->profile;
    const struct taken_event *end = reader->events.items + reader->events.count;
    for (const struct taken_event *first = reader->events.items, *next; first < end; first = next) {
        int64_t second = first->time_ns / NS_PER_SECOND, weight = 0;
        for (next = first;
             next < end && next->sample == first->sample && next->time_ns / NS_PER_SECOND == second;
             next++)
            weight = MIN(weight + next->weight / KIB + 1, UINT32_MAX);
        second = MIN(MAX(second - profile->time_ns / NS_PER_SECOND, 0), MAX_SECONDS);
        seconds_add_run(&profile->seconds,
                        (struct second_run){(uint32_t)second, 1, (uint32_t)weight});
        if (next == end || next->sample != first->sample)
            seconds_end_sample(&profile->seconds);
    }
}

static void add_values(struct jfr_reader *reader)
{
    struct profile *profile = reader->profile;
    size_t columns[MEASURE_COUNT] = {0};
    if (reader->counts[MEASURE_ALLOCATION])
        columns[MEASURE_ALLOCATION] = add_column(profile, "alloc_space", "bytes");
    if (reader->counts[MEASURE_OWN])
        profile->value_types[columns[MEASURE_OWN] = profile->value_type_count++] = reader->own_type;
    if (reader->counts[MEASURE_SAMPLES])
        columns[MEASURE_SAMPLES] = add_column(profile, TYPE_SAMPLES, "count");
    if (reader->counts[MEASURE_SAMPLES] && reader->period) {
        profile->period_type = profile->value_types[add_column(profile, "cpu", "nanoseconds")];
        profile->period = reader->period;
    }
    for (size_t left = profile->samples.count * profile->value_type_count; left--;)
        ARRAY_PUSH(profile->values, 0);
    ARRAY_SORT(reader->events, by_sample_and_time);
    ARRAY_EACH (event, reader->events) {
        int64_t *value = profile_values(profile, &profile->samples.items[event->sample]) +
                         columns[event->measure];
        *value = MIN(*value + event->weight, INT64_MAX / 2);
        if (event->measure == MEASURE_SAMPLES && profile->period)
            value[1] += profile->period;
    }
    profile->duration_ns = reader->end_ns - profile->time_ns;
    add_seconds(reader);
}

bool jfr_decode(const void *bytes, size_t size, struct profile *out, struct error *error)
{
    struct jfr_reader reader = {out};
    bool is_sound = true;
    for (struct cursor file = cursor_over(bytes, size); is_sound && file.left;)
        is_sound = read_chunk(&reader, &file);
    bool has_samples = reader.events.count;
    if (is_sound && has_samples)
        add_values(&reader);
    else
        profile_free(out);
    ARRAY_FREE(reader.known);
    index_free(&reader.known_index);
    ARRAY_FREE(reader.events);
    if (!is_sound)
        return FAIL(error, "it is a flight recording that is damaged, unfinished or from before "
                           "JDK 11 or 8u262; dump it again with jcmd PID JFR.dump");
    return has_samples || FAIL(error, "it is a flight recording without samples; record with "
                                      "settings=profile");
}
