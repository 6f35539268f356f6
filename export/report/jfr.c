/* The merge as a flight recording of one chunk, whose ticks are nanoseconds since its start. */
#include "export/formats/jfr.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "compat/clock.h"
#include "export/report/formats.h"
#include "export/report/overview.h"
#include "export/report/ranking.h"
#include "export/report/rounding.h"

/* An event has no weight. Past this many, each stands for more. */
#define MAX_EVENTS 1e7
#define MOST_FIELDS 6

/* Pyroscope wants some of these even though nothing uses them. */
enum type_id {
    BOOLEAN = 20,
    SHORT,
    INT,
    LONG,
    FLOAT,
    STRING,
    THREAD,
    CLASS,
    CLASS_LOADER,
    PACKAGE_TYPE,
    METHOD,
    SYMBOL,
    FRAME_TYPE,
    THREAD_STATE,
    STACK_TRACE,
    STACK_FRAME,
    TIMESTAMP,
    EXECUTION_SAMPLE,
    ACTIVE_SETTING,
    WEIGHED_SAMPLE,
};

enum form {
    PLAIN,
    POOLED,
    LISTED,
    IN_TICKS,
};

static const struct type {
    enum type_id id;
    const char *name;
    struct field {
        const char *name;
        enum type_id type;
        enum form form;
    } fields[MOST_FIELDS];
} types[] = {
    {BOOLEAN, "boolean"},
    {SHORT, "short"},
    {INT, "int"},
    {LONG, "long"},
    {FLOAT, "float"},
    {STRING, "java.lang.String"},
    {THREAD,
     "java.lang.Thread",
     {{"osName", STRING}, {"osThreadId", LONG}, {"javaName", STRING}, {"javaThreadId", LONG}}},
    {CLASS,
     "java.lang.Class",
     {{"classLoader", CLASS_LOADER, POOLED},
      {"name", SYMBOL, POOLED},
      {"package", PACKAGE_TYPE, POOLED},
      {"modifiers", INT}}},
    {CLASS_LOADER, "jdk.types.ClassLoader", {{"type", CLASS, POOLED}, {"name", SYMBOL, POOLED}}},
    {PACKAGE_TYPE, "jdk.types.Package", {{"name", SYMBOL, POOLED}}},
    {METHOD,
     "jdk.types.Method",
     {{"type", CLASS, POOLED},
      {"name", SYMBOL, POOLED},
      {"descriptor", SYMBOL, POOLED},
      {"modifiers", INT},
      {"hidden", BOOLEAN}}},
    {SYMBOL, "jdk.types.Symbol", {{"string", STRING}}},
    {FRAME_TYPE, "jdk.types.FrameType", {{"description", STRING}}},
    {THREAD_STATE, "jdk.types.ThreadState", {{"name", STRING}}},
    {STACK_TRACE,
     "jdk.types.StackTrace",
     {{"truncated", BOOLEAN}, {"frames", STACK_FRAME, LISTED}}},
    {STACK_FRAME,
     "jdk.types.StackFrame",
     {{"method", METHOD, POOLED},
      {"lineNumber", INT},
      {"bytecodeIndex", INT},
      {"type", FRAME_TYPE, POOLED}}},
    {TIMESTAMP, "jdk.jfr.Timestamp", {{"value", STRING}}},
    {EXECUTION_SAMPLE,
     "jdk.ExecutionSample",
     {{"startTime", LONG, IN_TICKS},
      {"sampledThread", THREAD, POOLED},
      {"stackTrace", STACK_TRACE, POOLED},
      {"state", THREAD_STATE, POOLED}}},
    {ACTIVE_SETTING,
     "jdk.ActiveSetting",
     {{"startTime", LONG, IN_TICKS}, {"id", LONG}, {"name", STRING}, {"value", STRING}}},
    {WEIGHED_SAMPLE,
     JFR_WEIGHED_EVENT,
     {{"startTime", LONG, IN_TICKS},
      {"eventThread", THREAD, POOLED},
      {"stackTrace", STACK_TRACE, POOLED},
      {"weight", LONG},
      {"measure", STRING},
      {"unit", STRING}}},
};

/* Their keys are one more than their positions. */
static const char *const frame_types[] = {"JIT compiled", "Inlined", "Native", "Kernel"};

struct recording {
    struct merge *merge;
    struct profile *profile;
    struct sites sites;
    struct string_table strings; /* the symbols, and later the metadata's */
    struct buffer record;        /* being written, without its size */
    struct buffer *out;
};

/* Below 2^56, JFR's integers are varints. */
#define PUT(recording, ...)                                                                        \
    put_numbers(recording, (const uint64_t[]){__VA_ARGS__},                                        \
                sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static void put_numbers(struct recording *recording, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_put_varint(&recording->record, MIN(numbers[i], (UINT64_C(1) << 56) - 1));
}

static void put_string(struct recording *recording, const char *text)
{
    PUT(recording, JFR_UTF8, strlen(text));
    buffer_append(&recording->record, text, strlen(text));
}

static void end_record(struct recording *recording)
{
    size_t size = recording->record.size + 1;
    for (unsigned bits = 7; size >> bits; bits += 7)
        size++;
    buffer_put_varint(recording->out, size);
    buffer_append(recording->out, recording->record.data, recording->record.size);
    recording->record.size = 0;
}

static uint64_t key_of(struct recording *recording, const char *text)
{
    return string_table_add(&recording->strings, text) + UINT64_C(1);
}

static uint64_t ticks_in(const struct recording *recording, const struct time_slice *slice,
                         double share)
{
    return (uint64_t)(MAX(slice->span.start - recording->merge->sides[SIDE_MAIN].start, 0) +
                      (int64_t)(share * (double)(slice->span.end - slice->span.start)));
}

static void put_cell(struct recording *recording, const struct time_slice *slice,
                     const struct cell *cell, double worth, double *owed)
{
    const struct profile *profile = recording->profile;
    uint64_t thread =
        merge_class(recording->merge, &profile->samples.items[cell->sample]).group + 1;
    if (worth == 0) {
        PUT(recording, WEIGHED_SAMPLE, ticks_in(recording, slice, 0.5), thread, cell->sample + 1,
            (uint64_t)cell->value);
        put_string(recording, shown_type(recording->merge));
        put_string(recording, shown_unit(recording->merge));
        end_record(recording);
        return;
    }
    int64_t count = round_carrying((double)cell->value / worth, &owed[cell->sample]);
    for (int64_t i = 0; i < count; i++) {
        PUT(recording, EXECUTION_SAMPLE,
            ticks_in(recording, slice, ((double)i + 0.5) / (double)count), thread, cell->sample + 1,
            1);
        end_record(recording);
    }
}

static void put_events(struct recording *recording)
{
    const struct merge *merge = recording->merge;
    bool is_cpu = !strcmp(shown_type(merge), "cpu") && !strcmp(shown_unit(merge), "nanoseconds");
    double total = 0;
    ARRAY_EACH (slice, merge->timeline.slices)
        ARRAY_EACH (cell, slice->cells)
            total += (double)MAX(cell->value, 0);
    double worth = is_cpu || !strcmp(shown_type(merge), TYPE_SAMPLES)
                       ? MAX(merge_worth_of_sample(merge), total / MAX_EVENTS)
                       : 0;
    if (is_cpu) {
        AUTO_FREE char *period = format_string("%.0f ns", worth);
        PUT(recording, ACTIVE_SETTING, 0, EXECUTION_SAMPLE);
        put_string(recording, "period");
        put_string(recording, period);
        end_record(recording);
    }
    AUTO_FREE double *owed = allocate(recording->profile->samples.count, sizeof *owed);
    ARRAY_EACH (slice, merge->timeline.slices)
        ARRAY_EACH (cell, slice->cells)
            if (cell->value > 0)
                put_cell(recording, slice, cell, worth, owed);
}

/* Each site is a method, in a class with the same key. What is not Java has its file for one. */
static void put_methods(struct recording *recording)
{
    const struct profile *profile = recording->profile;
    size_t count = recording->sites.all.count;
    AUTO_FREE uint64_t *classes = allocate(count, sizeof *classes);
    PUT(recording, METHOD, count);
    for (size_t i = 0; i < count; i++) {
        const struct code_site *site = &recording->sites.all.items[i];
        AUTO_FREE char *name = copy_string(profile_text(profile, site->name));
        char *dot = site->kind == FRAME_KIND_JVM ? memrchr(name, '.', strcspn(name, " (")) : NULL;
        if (dot)
            *dot = '\0';
        classes[i] = key_of(recording, dot ? name : profile_text(profile, site->module));
        uint64_t method = key_of(recording, dot ? dot + 1 : name);
        PUT(recording, i + 1, i + 1, method, key_of(recording, dot ? "()V" : JFR_NATIVE_DESCRIPTOR),
            0, false);
    }
    PUT(recording, CLASS, count);
    for (size_t i = 0; i < count; i++)
        PUT(recording, i + 1, 0, classes[i], 0, 0);
    PUT(recording, SYMBOL, string_table_count(&recording->strings));
    for (uint32_t i = 0; i < string_table_count(&recording->strings); i++) {
        PUT(recording, i + 1);
        put_string(recording, string_table_get(&recording->strings, i));
    }
}

static void put_stacks(struct recording *recording)
{
    const struct profile *profile = recording->profile;
    site_list stack = {0};
    PUT(recording, STACK_TRACE, profile->samples.count);
    for (size_t i = 0; i < profile->samples.count; i++) {
        sites_of_stack(&recording->sites, &profile->samples.items[i], &stack);
        bool is_truncated =
            stack.count > 1 &&
            !strcmp(profile_text(profile, recording->sites.all.items[stack.items[0]].name),
                    FRAME_TRUNCATED);
        PUT(recording, i + 1, is_truncated, stack.count - is_truncated);
        for (size_t at = stack.count; at-- > is_truncated;) {
            const struct code_site *site = &recording->sites.all.items[stack.items[at]];
            PUT(recording, stack.items[at] + 1, site->line, 0,
                site->kind == FRAME_KIND_JVM      ? 1 + site->is_inlined
                : site->kind == FRAME_KIND_KERNEL ? 4
                                                  : 3);
        }
    }
    ARRAY_FREE(stack);
}

static void put_pools(struct recording *recording)
{
    enum {
        POOL_COUNT = 7
    };
    PUT(recording, JFR_CHECKPOINT, 0, 0, 0, 1, POOL_COUNT);
    PUT(recording, THREAD_STATE, 1, 1);
    put_string(recording, "STATE_RUNNABLE");
    PUT(recording, FRAME_TYPE, COUNT_OF(frame_types));
    for (size_t i = 0; i < COUNT_OF(frame_types); i++) {
        PUT(recording, i + 1);
        put_string(recording, frame_types[i]);
    }
    PUT(recording, THREAD, recording->merge->classes.count);
    ARRAY_EACH (class, recording->merge->classes) {
        PUT(recording, class->group + 1);
        for (int twice = 0; twice < 2; twice++) {
            put_string(recording, profile_text(recording->profile, class->group));
            PUT(recording, class->group + 1);
        }
    }
    put_methods(recording);
    put_stacks(recording);
    end_record(recording);
}

/* `attributes` are keys and values in turn, up to a NULL. */
static void put_element(struct recording *recording, const char *name,
                        const char *const *attributes, size_t children)
{
    size_t count = 0;
    while (attributes[count])
        count++;
    PUT(recording, key_of(recording, name) - 1, count / 2);
    for (size_t i = 0; i < count; i++)
        PUT(recording, key_of(recording, attributes[i]) - 1);
    PUT(recording, children);
}

static void put_type(struct recording *recording, const struct type *type)
{
    static const char *const forms[][2] = {
        [POOLED] = {"constantPool", "true"}, [LISTED] = {"dimension", "1"}, [IN_TICKS] = {NULL}};
    size_t count = 0;
    while (count < MOST_FIELDS && type->fields[count].name)
        count++;
    bool is_simple = type->id == SYMBOL || type->id == FRAME_TYPE || type->id == THREAD_STATE;
    const char *parent = type->id > TIMESTAMP ? "jdk.jfr.Event" : "java.lang.annotation.Annotation";
    AUTO_FREE char *id = format_string("%d", type->id);
    AUTO_FREE char *timestamp = format_string("%d", TIMESTAMP);
    put_element(recording, "class",
                (const char *[]){"name", type->name, "id", id,
                                 is_simple               ? "simpleType"
                                 : type->id >= TIMESTAMP ? "superType"
                                                         : NULL,
                                 is_simple ? "true" : parent, NULL},
                count);
    for (const struct field *field = type->fields; field < type->fields + count; field++) {
        AUTO_FREE char *class = format_string("%d", field->type);
        put_element(recording, "field",
                    (const char *[]){"name", field->name, "class", class, forms[field->form][0],
                                     forms[field->form][1], NULL},
                    field->form == IN_TICKS);
        if (field->form == IN_TICKS)
            put_element(recording, "annotation",
                        (const char *[]){"class", timestamp, "value", "TICKS", NULL}, 0);
    }
}

static void put_metadata(struct recording *recording)
{
    string_table_free(&recording->strings);
    recording->strings = (struct string_table){.room = NULL};
    put_element(recording, "root", (const char *[]){NULL}, 2);
    put_element(recording, "metadata", (const char *[]){NULL}, COUNT_OF(types));
    for (size_t i = 0; i < COUNT_OF(types); i++)
        put_type(recording, &types[i]);
    put_element(recording, "region", (const char *[]){"locale", "en_US", "gmtOffset", "0", NULL},
                0);
    AUTO_BUFFER struct buffer elements = recording->record;
    recording->record = (struct buffer){0};
    PUT(recording, JFR_METADATA, 0, 0, 1, string_table_count(&recording->strings));
    for (uint32_t i = 0; i < string_table_count(&recording->strings); i++)
        put_string(recording, string_table_get(&recording->strings, i));
    buffer_append(&recording->record, elements.data, elements.size);
    end_record(recording);
}

void format_jfr(struct merge *merge, struct buffer *out)
{
    assert(!out->size);
    struct recording recording = {merge, &merge->pool.profile, .out = out};
    sites_build(&recording.sites, recording.profile, &merge->sightings);
    /* Version 2.0, and compressed integers. */
    const uint8_t header[JFR_HEADER_SIZE] = {'F', 'L', 'R', 0, 0, 2, [JFR_HEADER_SIZE - 1] = 1};
    buffer_append(out, header, sizeof header);
    put_events(&recording);
    size_t pools_at = out->size;
    put_pools(&recording);
    size_t metadata_at = out->size;
    put_metadata(&recording);
    const struct time_span *span = &merge->sides[SIDE_MAIN];
    uint64_t words[] = {out->size,
                        pools_at,
                        metadata_at,
                        (uint64_t)span->start,
                        (uint64_t)(span->end - span->start),
                        0,
                        NS_PER_SECOND};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = htobe64(words[i]);
    memcpy(out->data + 8, words, sizeof words);
    buffer_free(&recording.record);
    string_table_free(&recording.strings);
    sites_free(&recording.sites);
}
