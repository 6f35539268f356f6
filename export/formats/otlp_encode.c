#include "export/formats/otlp_encode.h"

#include <inttypes.h>

#include "compat/text.h"
#include "export/formats/protobuf.h"
#include "export/frame_kind.h"
#include "export/proto/otlp.pb-c.h"
#include "export/report/rounding.h"
#include "export/value_groups.h"

enum {
    TRACE_ID_SIZE = 16,
    SPAN_ID_SIZE = 8,
    /* Pyroscope takes 30 labels: these, those on a sample, and four of its own. */
    MOST_RESOURCE_ATTRIBUTES = 21,
    /* Of one stack. More would pass a Collector's limit on a request. */
    MOST_TIMESTAMPS = 250000,
};

enum label_place {
    ON_RESOURCE,
    ON_SAMPLE,
    IN_LINK,
    IN_TIMES,
    BESIDE_TIMES, /* on a sample that has its own time; elsewhere it would only multiply series */
};

/* Other labels keep their names, on the resource. */
static const struct convention {
    const char *label, *attribute;
    enum label_place place;
} conventions[] = {
    {LABEL_HOST, "host.name"},
    {LABEL_SERVICE, "service.name"},
    {LABEL_CONTAINER, "container.id"},
    {LABEL_PID, "process.pid", BESIDE_TIMES},
    {LABEL_COMM, "process.executable.name", ON_SAMPLE},
    {LABEL_THREAD, "thread.name", ON_SAMPLE},
    {LABEL_TID, "thread.id", BESIDE_TIMES},
    {LABEL_TIME, NULL, IN_TIMES},
    {LABEL_STACK, LABEL_STACK, ON_SAMPLE},
    {LABEL_STATE, LABEL_STATE, ON_SAMPLE},
    {LABEL_WAIT, LABEL_WAIT, ON_SAMPLE},
    {LABEL_TRACE, NULL, IN_LINK},
    {LABEL_SPAN, NULL, IN_LINK},
};

struct encoder {
    const struct profile *profile;
    const struct series_label *extra;
    size_t extra_count;
    ARRAY(void *) allocations;
    Otlp__Request request;
    Otlp__Dictionary dictionary;
    struct string_table strings;
    /* Entries are numbered as the texts that describe them are. */
    struct string_table attribute_keys, link_keys;
    struct index stacks;
};

static void *own(struct encoder *encoder, size_t count, size_t size)
{
    void *memory = allocate(count, size);
    ARRAY_PUSH(encoder->allocations, memory);
    return memory;
}

static void *new_message(struct encoder *encoder, const ProtobufCMessageDescriptor *type)
{
    void *message = own(encoder, 1, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

/* Moves a list whose count is 0 or a power of two to where it has room to double. */
static void *with_room(struct encoder *encoder, void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    void *larger = own(encoder, count ? count * 2 : 1, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

#define NEW_MESSAGE(encoder, type) new_message(encoder, &otlp__##type##__descriptor)
/* Appends to a repeated field, and yields the item. */
#define ADD(encoder, message, field, item)                                                         \
    ((message).field =                                                                             \
         with_room(encoder, (message).field, (message).n_##field, sizeof *(message).field),        \
     (message).field[(message).n_##field++] = (item))
#define ADD_ENTRY(encoder, table, type)                                                            \
    ADD(encoder, (encoder)->dictionary, table, NEW_MESSAGE(encoder, type))

static int32_t add_text(struct encoder *encoder, const char *text)
{
    return (int32_t)string_table_add(&encoder->strings, text);
}

static int32_t copy_text(struct encoder *encoder, uint32_t string)
{
    return add_text(encoder, profile_text(encoder->profile, string));
}

/* An empty text stands for the number. */
static Otlp__Value *new_value(struct encoder *encoder, const char *text, int64_t number)
{
    Otlp__Value *value = NEW_MESSAGE(encoder, value);
    value->text = *text ? (char *)text : NULL;
    value->has_number = !*text;
    value->number = number;
    return value;
}

static int32_t add_attribute(struct encoder *encoder, const char *name, const char *text,
                             int64_t number)
{
    AUTO_FREE char *key = format_string("%s=%" PRId64 "=%s", name, number, text);
    uint32_t position = string_table_add(&encoder->attribute_keys, key);
    if (position == encoder->dictionary.n_attributes) {
        Otlp__Attribute *attribute = ADD_ENTRY(encoder, attributes, attribute);
        PROTO_SET(*attribute, key, add_text(encoder, name));
        attribute->value = new_value(encoder, text, number);
    }
    return (int32_t)position;
}

static void add_mapping(struct encoder *encoder, const struct profile_mapping *mapping)
{
    Otlp__Mapping *entry = ADD_ENTRY(encoder, mappings, mapping);
    PROTO_SET(*entry, memory_start, mapping->memory_start);
    PROTO_SET(*entry, memory_limit, mapping->memory_limit);
    PROTO_SET(*entry, file_offset, mapping->file_offset);
    PROTO_SET(*entry, filename, copy_text(encoder, mapping->filename));
    if (mapping->build_id)
        ADD(encoder, *entry, attributes,
            add_attribute(encoder, "process.executable.build_id.gnu",
                          profile_text(encoder->profile, mapping->build_id), 0));
    if (mapping->htlhash)
        ADD(encoder, *entry, attributes,
            add_attribute(encoder, "process.executable.build_id.htlhash",
                          profile_text(encoder->profile, mapping->htlhash), 0));
}

static void add_function(struct encoder *encoder, const struct profile_function *function)
{
    Otlp__Function *entry = ADD_ENTRY(encoder, functions, function);
    PROTO_SET(*entry, name, copy_text(encoder, function->name));
    PROTO_SET(*entry, system_name, copy_text(encoder, function->system_name));
    PROTO_SET(*entry, filename, copy_text(encoder, function->filename));
    PROTO_SET(*entry, start_line, function->start_line);
}

static bool is_go(const struct profile *profile, const struct profile_location *location)
{
    if (!location->line_count)
        return false;
    const struct profile_function *function =
        &profile->functions.items[profile->lines.items[location->first_line].function];
    const char *ending = strrchr(profile_text(profile, function->filename), '.');
    /* Go's assembly has its package in each name. */
    return ending &&
           (!strcmp(ending, ".go") ||
            (!strcmp(ending, ".s") && strchr(profile_text(profile, function->name), '.')));
}

/* Elastic refuses a location without a type, or with one that OpenTelemetry does not list. */
static const char *frame_type_of(const struct profile *profile, uint32_t location)
{
    enum frame_kind kind = frame_kind_of(profile, location);
    if (kind == FRAME_KIND_NATIVE && is_go(profile, &profile->locations.items[location]))
        return "go";
    return frame_kind_names[kind == FRAME_KIND_NONE || kind == FRAME_KIND_JIT ? FRAME_KIND_NATIVE
                                                                              : kind];
}

static void add_location(struct encoder *encoder, uint32_t position)
{
    const struct profile_location *location = &encoder->profile->locations.items[position];
    Otlp__Location *entry = ADD_ENTRY(encoder, locations, location);
    PROTO_SET(*entry, mapping,
              location->mapping == PROFILE_NONE ? 0 : (int32_t)location->mapping + 1);
    PROTO_SET(*entry, address, location->address);
    for (uint32_t i = 0; i < location->line_count; i++) {
        struct profile_line line = encoder->profile->lines.items[location->first_line + i];
        Otlp__Line *added = ADD(encoder, *entry, lines, NEW_MESSAGE(encoder, line));
        PROTO_SET(*added, function, (int32_t)line.function + 1);
        PROTO_SET(*added, line, line.line);
    }
    ADD(encoder, *entry, attributes,
        add_attribute(encoder, "profile.frame.type", frame_type_of(encoder->profile, position), 0));
}

static int32_t add_stack(struct encoder *encoder, const struct profile_sample *sample)
{
    size_t count = sample->frame_count;
    if (!count)
        return 0;
    int32_t *locations = own(encoder, count, sizeof *locations);
    for (size_t i = 0; i < count; i++)
        locations[i] = (int32_t)encoder->profile->frames.items[sample->first_frame + i] + 1;
    uint64_t hash = hash_bytes(locations, count * sizeof *locations);
    INDEX_EACH_MATCH (match, &encoder->stacks, hash) {
        const Otlp__Stack *known = encoder->dictionary.stacks[match.id];
        if (known->n_locations == count &&
            memcmp(known->locations, locations, count * sizeof *locations) == 0)
            return (int32_t)match.id;
    }
    uint32_t position = (uint32_t)encoder->dictionary.n_stacks;
    index_insert(&encoder->stacks, hash, position);
    Otlp__Stack *stack = ADD_ENTRY(encoder, stacks, stack);
    PROTO_LIST(*stack, locations, locations, count);
    return (int32_t)position;
}

static bool is_hex_id(const char *text, size_t size)
{
    return strlen(text) == 2 * size && strspn(text, "0123456789abcdefABCDEF") == 2 * size;
}

static ProtobufCBinaryData id_bytes(struct encoder *encoder, const char *hex, size_t size)
{
    uint8_t *bytes = own(encoder, size, 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return proto_bytes(bytes, size);
}

/* A link needs both ids. */
static int32_t add_link(struct encoder *encoder, uint32_t set)
{
    const struct profile *profile = encoder->profile;
    const char *trace = profile_text(profile, profile_label_text(profile, set, LABEL_TRACE));
    const char *span = profile_text(profile, profile_label_text(profile, set, LABEL_SPAN));
    if (!is_hex_id(trace, TRACE_ID_SIZE) || !is_hex_id(span, SPAN_ID_SIZE))
        return 0;
    AUTO_FREE char *key = format_string("%s%s", trace, span);
    uint32_t position = string_table_add(&encoder->link_keys, key);
    if (position == encoder->dictionary.n_links) {
        Otlp__Link *link = ADD_ENTRY(encoder, links, link);
        link->has_trace_id = link->has_span_id = true;
        link->trace_id = id_bytes(encoder, trace, TRACE_ID_SIZE);
        link->span_id = id_bytes(encoder, span, SPAN_ID_SIZE);
    }
    return (int32_t)position;
}

static Otlp__ValueType *new_value_type(struct encoder *encoder, const char *type, const char *unit)
{
    Otlp__ValueType *message = NEW_MESSAGE(encoder, value_type);
    PROTO_SET(*message, type, add_text(encoder, type));
    PROTO_SET(*message, unit, add_text(encoder, unit));
    return message;
}

/* Receivers take CPU time only as a count of samples, each of which weighs the period. */
static bool counts_samples(const struct profile *profile)
{
    return value_group_is_cpu(
        &(struct value_group){.period_type = profile_text(profile, profile->period_type.type),
                              .period = profile->period});
}

static Otlp__Profile *new_profile(struct encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    Otlp__Profile *added = NEW_MESSAGE(encoder, profile);
    added->value_type =
        counts_samples(profile)
            ? new_value_type(encoder, TYPE_SAMPLES, "count")
            : new_value_type(encoder, profile_text(profile, profile->value_types->type),
                             profile_text(profile, profile->value_types->unit));
    added->period_type = new_value_type(encoder, profile_text(profile, profile->period_type.type),
                                        profile_text(profile, profile->period_type.unit));
    PROTO_SET(*added, period, profile->period);
    PROTO_SET(*added, time_ns, (uint64_t)profile->time_ns);
    PROTO_SET(*added, duration_ns, (uint64_t)profile->duration_ns);
    return added;
}

static struct convention convention_for(const char *label)
{
    for (size_t i = 0; i < COUNT_OF(conventions); i++)
        if (strcmp(label, conventions[i].label) == 0)
            return conventions[i];
    return (struct convention){label, label, ON_RESOURCE};
}

/* The first value of a name counts. */
static void describe_resource(struct encoder *encoder, Otlp__Resource *resource, const char *name,
                              const char *text)
{
    bool is_known = !*text;
    for (size_t i = 0; i < resource->n_attributes; i++)
        is_known |= strcmp(resource->attributes[i]->key, name) == 0;
    if (is_known)
        return;
    Otlp__KeyValue *pair = ADD(encoder, *resource, attributes, NEW_MESSAGE(encoder, key_value));
    pair->key = (char *)name;
    pair->value = new_value(encoder, text, 0);
}

enum label_source {
    FROM_AGENT,
    FROM_RELEASE, /* what a process says of its version and its environment */
    FROM_PROCESS, /* the rest of what it says */
};

static void describe_by_labels(struct encoder *encoder, Otlp__Resource *resource,
                               enum label_source wanted)
{
    const struct profile *profile = encoder->profile;
    struct profile_label_set set = profile->label_sets.items[profile->samples.items->label_set];
    for (uint32_t i = 0; i < set.label_count; i++) {
        struct profile_label label = profile->labels.items[set.first_label + i];
        const char *key = profile_text(profile, label.key);
        struct convention convention = convention_for(key);
        enum label_source source = !strchr(key, '.') ? FROM_AGENT
                                   : text_after(key, "service.") || text_after(key, "deployment.")
                                       ? FROM_RELEASE
                                       : FROM_PROCESS;
        if (convention.place == ON_RESOURCE && source == wanted &&
            (source == FROM_AGENT || resource->n_attributes < MOST_RESOURCE_ATTRIBUTES))
            describe_resource(encoder, resource, convention.attribute,
                              profile_text(profile, label.text));
    }
}

static Otlp__Resource *new_resource(struct encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    Otlp__Resource *resource = NEW_MESSAGE(encoder, resource);
    describe_by_labels(encoder, resource, FROM_AGENT);
    describe_by_labels(encoder, resource, FROM_RELEASE);
    for (size_t i = 0; i < encoder->extra_count; i++)
        describe_resource(encoder, resource, encoder->extra[i].name, encoder->extra[i].value);
    describe_resource(
        encoder, resource, "host.id",
        profile_text(profile,
                     profile_label_text(profile, profile->samples.items->label_set, LABEL_HOST)));
    describe_by_labels(encoder, resource, FROM_PROCESS);
    return resource;
}

/* What a label set gives to its samples. */
static Otlp__Sample *describe_samples(struct encoder *encoder, uint32_t position)
{
    const struct profile *profile = encoder->profile;
    const struct profile_label_set set = profile->label_sets.items[position];
    const struct profile_label *labels = profile->labels.items + set.first_label;
    Otlp__Sample *sample = NEW_MESSAGE(encoder, sample);
    PROTO_SET(*sample, link, add_link(encoder, position));
    for (uint32_t i = 0; i < set.label_count; i++) {
        /* Receivers refuse a time outside the profile's, and a window's edges are not sharp. */
        int64_t time = MIN(labels[i].number, profile->time_ns + profile->duration_ns - 1);
        if (convention_for(profile_text(profile, labels[i].key)).place == IN_TIMES)
            ADD(encoder, *sample, times_ns, (uint64_t)MAX(time, profile->time_ns));
    }
    for (uint32_t i = 0; i < set.label_count; i++) {
        struct convention convention = convention_for(profile_text(profile, labels[i].key));
        if (convention.place == ON_SAMPLE || (convention.place == IN_LINK && !sample->link) ||
            (convention.place == BESIDE_TIMES && sample->n_times_ns))
            ADD(encoder, *sample, attributes,
                add_attribute(encoder,
                              convention.attribute ? convention.attribute : convention.label,
                              profile_text(profile, labels[i].text), labels[i].number));
    }
    return sample;
}

/* Elastic makes an event of each timestamp. Where we kept none, they are spread over the window. */
static void set_count(struct encoder *encoder, Otlp__Sample *sample, int64_t count)
{
    const struct profile *profile = encoder->profile;
    const size_t timed = count > MOST_TIMESTAMPS ? 1 : (size_t)count;
    const double phase = (double)(hash_mix(1, (uint64_t)sample->stack) % 1000) / 1000;
    uint64_t *times = own(encoder, timed, sizeof *times);
    for (size_t i = 0; i < timed; i++)
        times[i] = sample->n_times_ns ? sample->times_ns[0]
                                      : (uint64_t)profile->time_ns +
                                            (uint64_t)(((double)i + phase) / (double)timed *
                                                       (double)MAX(profile->duration_ns, 0));
    PROTO_LIST(*sample, times_ns, times, timed);
    if (count > MOST_TIMESTAMPS)
        ADD(encoder, *sample, values, count);
}

static void add_samples(struct encoder *encoder, Otlp__Profile *out)
{
    const struct profile *profile = encoder->profile;
    Otlp__Sample **described = own(encoder, profile->label_sets.count, sizeof(Otlp__Sample *));
    double owed = 0;
    ARRAY_EACH (sample, profile->samples) {
        int64_t value = *profile_values(profile, sample);
        if (counts_samples(profile) &&
            (value = round_carrying((double)value / (double)profile->period, &owed)) <= 0)
            continue;
        if (!described[sample->label_set])
            described[sample->label_set] = describe_samples(encoder, sample->label_set);
        Otlp__Sample *added = ADD(encoder, *out, samples, NEW_MESSAGE(encoder, sample));
        *added = *described[sample->label_set];
        PROTO_SET(*added, stack, add_stack(encoder, sample));
        if (counts_samples(profile))
            set_count(encoder, added, value);
        else
            ADD(encoder, *added, values, value);
    }
}

static void add_resource(struct encoder *encoder)
{
    Otlp__ResourceProfiles *added =
        ADD(encoder, encoder->request, resources, NEW_MESSAGE(encoder, resource_profiles));
    added->resource = new_resource(encoder);
    Otlp__ScopeProfiles *profiles = added->scope_profiles = NEW_MESSAGE(encoder, scope_profiles);
    profiles->scope = NEW_MESSAGE(encoder, scope);
    profiles->scope->name = PACKAGE_NAME;
    profiles->scope->version = PACKAGE_VERSION;
    add_samples(encoder, ADD(encoder, *profiles, profiles, new_profile(encoder)));
}

/* Every table starts with an empty entry, which stands for none. */
static void begin_tables(struct encoder *encoder)
{
    ADD_ENTRY(encoder, mappings, mapping);
    ADD_ENTRY(encoder, locations, location);
    ADD_ENTRY(encoder, functions, function);
    Otlp__Link *none = ADD_ENTRY(encoder, links, link);
    none->has_trace_id = none->has_span_id = true;
    none->trace_id = proto_bytes(own(encoder, TRACE_ID_SIZE, 1), TRACE_ID_SIZE);
    none->span_id = proto_bytes(own(encoder, SPAN_ID_SIZE, 1), SPAN_ID_SIZE);
    ADD_ENTRY(encoder, attributes, attribute);
    ADD_ENTRY(encoder, stacks, stack);
}

void otlp_encode(const struct profile *profile, const struct series_label *extra,
                 size_t extra_count, struct buffer *out)
{
    struct encoder encoder = {profile, extra, extra_count, .request = OTLP__REQUEST__INIT,
                              .dictionary = OTLP__DICTIONARY__INIT};
    begin_tables(&encoder);
    for (size_t i = 0; i < profile->mappings.count; i++)
        add_mapping(&encoder, &profile->mappings.items[i]);
    for (size_t i = 0; i < profile->functions.count; i++)
        add_function(&encoder, &profile->functions.items[i]);
    for (uint32_t i = 0; i < profile->locations.count; i++)
        add_location(&encoder, i);
    add_resource(&encoder);
    for (uint32_t i = 0; i < string_table_count(&encoder.strings); i++)
        ADD(&encoder, encoder.dictionary, strings, (char *)string_table_get(&encoder.strings, i));
    encoder.request.dictionary = &encoder.dictionary;
    proto_append(out, &encoder.request.base);

    ARRAY_EACH (memory, encoder.allocations)
        free(*memory);
    ARRAY_FREE(encoder.allocations);
    string_table_free(&encoder.strings);
    string_table_free(&encoder.attribute_keys);
    string_table_free(&encoder.link_keys);
    index_free(&encoder.stacks);
}
