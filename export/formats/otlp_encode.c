#include "export/formats/otlp_encode.h"

#include <inttypes.h>

#include "export/formats/protobuf.h"
#include "export/frame_kind.h"
#include "export/proto/otlp.pb-c.h"

enum {
    TRACE_ID_SIZE = 16,
    SPAN_ID_SIZE = 8,
};

enum label_place {
    ON_RESOURCE,
    ON_SAMPLE,
    IN_LINK,
    IN_TIMES,
};

/* Other labels keep their names, on the resource. */
static const struct convention {
    const char *label, *attribute;
    enum label_place place;
} conventions[] = {
    {LABEL_HOST, "host.name"},
    {LABEL_SERVICE, "service.name"},
    {LABEL_CONTAINER, "container.id"},
    {LABEL_PID, "process.pid"},
    {LABEL_COMM, "process.executable.name"},
    {LABEL_THREAD, "thread.name", ON_SAMPLE},
    {LABEL_TID, "thread.id", ON_SAMPLE},
    {LABEL_TIME, NULL, IN_TIMES},
    {LABEL_STACK, LABEL_STACK, ON_SAMPLE},
    {LABEL_STATE, LABEL_STATE, ON_SAMPLE},
    {LABEL_WAIT, LABEL_WAIT, ON_SAMPLE},
    {LABEL_TRACE, NULL, IN_LINK},
    {LABEL_SPAN, NULL, IN_LINK},
};

/* What a label set becomes. */
struct context {
    Otlp__ScopeProfiles *profiles;
    Otlp__Sample sample;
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
    struct string_table attribute_keys, link_keys, resource_keys;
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
}

static void add_function(struct encoder *encoder, const struct profile_function *function)
{
    Otlp__Function *entry = ADD_ENTRY(encoder, functions, function);
    PROTO_SET(*entry, name, copy_text(encoder, function->name));
    PROTO_SET(*entry, system_name, copy_text(encoder, function->system_name));
    PROTO_SET(*entry, filename, copy_text(encoder, function->filename));
    PROTO_SET(*entry, start_line, function->start_line);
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
    enum frame_kind kind = frame_kind_of(encoder->profile, position);
    if (kind != FRAME_KIND_NONE)
        ADD(encoder, *entry, attributes,
            add_attribute(encoder, "profile.frame.type", frame_kind_names[kind], 0));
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

static Otlp__ValueType *new_value_type(struct encoder *encoder, struct value_type type)
{
    Otlp__ValueType *message = NEW_MESSAGE(encoder, value_type);
    PROTO_SET(*message, type, copy_text(encoder, type.type));
    PROTO_SET(*message, unit, copy_text(encoder, type.unit));
    return message;
}

static Otlp__ScopeProfiles *new_profiles(struct encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    Otlp__ScopeProfiles *profiles = NEW_MESSAGE(encoder, scope_profiles);
    profiles->scope = NEW_MESSAGE(encoder, scope);
    profiles->scope->name = PACKAGE_NAME;
    profiles->scope->version = PACKAGE_VERSION;
    for (size_t i = 0; i < profile->value_type_count; i++) {
        Otlp__Profile *added = ADD(encoder, *profiles, profiles, NEW_MESSAGE(encoder, profile));
        added->value_type = new_value_type(encoder, profile->value_types[i]);
        added->period_type = new_value_type(encoder, profile->period_type);
        PROTO_SET(*added, period, profile->period);
        PROTO_SET(*added, time_ns, (uint64_t)profile->time_ns);
        PROTO_SET(*added, duration_ns, (uint64_t)profile->duration_ns);
    }
    return profiles;
}

/* The first value of a name counts. */
static void describe_resource(struct encoder *encoder, Otlp__Resource *resource, const char *name,
                              const char *text, int64_t number)
{
    for (size_t i = 0; i < resource->n_attributes; i++)
        if (strcmp(resource->attributes[i]->key, name) == 0)
            return;
    Otlp__KeyValue *pair = ADD(encoder, *resource, attributes, NEW_MESSAGE(encoder, key_value));
    pair->key = (char *)name;
    pair->value = new_value(encoder, text, number);
}

static Otlp__ScopeProfiles *profiles_of(struct encoder *encoder, Otlp__Resource *resource,
                                        const char *key)
{
    uint32_t position = string_table_add(&encoder->resource_keys, key) - 1;
    if (position == encoder->request.n_resources) {
        for (const struct series_label *extra = encoder->extra;
             extra && extra < encoder->extra + encoder->extra_count; extra++)
            if (*extra->value)
                describe_resource(encoder, resource, extra->name, extra->value, 0);
        Otlp__ResourceProfiles *added =
            ADD(encoder, encoder->request, resources, NEW_MESSAGE(encoder, resource_profiles));
        added->resource = resource;
        added->scope_profiles = new_profiles(encoder);
    }
    return encoder->request.resources[position]->scope_profiles;
}

static struct convention convention_for(const char *label)
{
    for (size_t i = 0; i < COUNT_OF(conventions); i++)
        if (strcmp(label, conventions[i].label) == 0)
            return conventions[i];
    return (struct convention){label, label, ON_RESOURCE};
}

static struct context context_of(struct encoder *encoder, uint32_t position)
{
    const struct profile *profile = encoder->profile;
    struct context context = {.sample = OTLP__SAMPLE__INIT};
    PROTO_SET(context.sample, link, add_link(encoder, position));
    Otlp__Resource *resource = NEW_MESSAGE(encoder, resource);
    AUTO_BUFFER struct buffer key = {0};
    buffer_printf(&key, "resource");
    struct profile_label_set set = profile->label_sets.items[position];
    for (uint32_t i = 0; i < set.label_count; i++) {
        struct profile_label label = profile->labels.items[set.first_label + i];
        struct convention convention = convention_for(profile_text(profile, label.key));
        const char *text = profile_text(profile, label.text);
        if (convention.place == ON_RESOURCE) {
            describe_resource(encoder, resource, convention.attribute, text, label.number);
            buffer_printf(&key, " %u=%u=%" PRId64, label.key, label.text, label.number);
        } else if (convention.place == IN_TIMES) {
            /* Receivers refuse a time outside the profile's, and a window's edges are not sharp. */
            int64_t time = MIN(label.number, profile->time_ns + profile->duration_ns - 1);
            ADD(encoder, context.sample, times_ns, (uint64_t)MAX(time, profile->time_ns));
        } else if (convention.place == ON_SAMPLE || !context.sample.link) {
            const char *name = convention.attribute ? convention.attribute : convention.label;
            ADD(encoder, context.sample, attributes,
                add_attribute(encoder, name, text, label.number));
        }
    }
    context.profiles = profiles_of(encoder, resource, key.data);
    return context;
}

static void add_samples(struct encoder *encoder)
{
    const struct profile *profile = encoder->profile;
    struct context *contexts = own(encoder, profile->label_sets.count, sizeof *contexts);
    ARRAY_EACH (sample, profile->samples) {
        struct context *context = &contexts[sample->label_set];
        if (!context->profiles)
            *context = context_of(encoder, sample->label_set);
        PROTO_SET(context->sample, stack, add_stack(encoder, sample));
        Otlp__Sample *copies = own(encoder, profile->value_type_count, sizeof *copies);
        for (size_t i = 0; i < profile->value_type_count; i++) {
            copies[i] = context->sample;
            PROTO_LIST(copies[i], values, &profile_values(profile, sample)[i], 1);
            ADD(encoder, *context->profiles->profiles[i], samples, &copies[i]);
        }
    }
}

/* Every table starts with an empty entry, which stands for none. */
static void begin_tables(struct encoder *encoder)
{
    ADD_ENTRY(encoder, mappings, mapping);
    ADD_ENTRY(encoder, locations, location);
    ADD_ENTRY(encoder, functions, function);
    ADD_ENTRY(encoder, links, link);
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
    add_samples(&encoder);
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
    string_table_free(&encoder.resource_keys);
    index_free(&encoder.stacks);
}
