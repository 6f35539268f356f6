#include "agent/tracking/process_context.h"

#include <inttypes.h>
#include <stdio.h>

#include "agent/tracking/named_mappings.h"
#include "agent/tracking/tasks.h"
#include "compat/buffer.h"
#include "compat/clock.h"
#include "compat/text.h"
#include "export/formats/wire.h"

/* No perf record tells that a context was published, so it is searched for. Most SDKs publish as
 * they start, so the searches grow rare. */
#define FIRST_INTERVAL (250 * NS_PER_MS)
#define LAST_INTERVAL (300 * NS_PER_SECOND)
#define UPDATE_INTERVAL NS_PER_SECOND
/* A search reads all the mappings, which costs more than all else that a brief process needs. */
#define LEAST_AGE (20 * NS_PER_MS)
/* At low rates, further searches would cost more than the samples between them. So they wait for
 * either of these. */
#define SAMPLES_PER_SEARCH 64
#define SEARCH_PATIENCE (10 * NS_PER_SECOND)

#define SIGNATURE "OTEL_CTX"
#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum {
    CONTEXT_VERSION = 2,
    MAX_PAYLOAD_SIZE = 64 * KIB,
    TEXT_SIZE = 256,
};

enum {
    CONTEXT_RESOURCE = 1,
    RESOURCE_ATTRIBUTE = 1,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    VALUE_STRING = 1,
    VALUE_BOOL = 2,
    VALUE_INT = 3,
    VALUE_DOUBLE = 4,
};

struct published_header {
    char signature[8];
    uint32_t version, payload_size;
    uint64_t published_at; /* 0 during an update */
    uint64_t payload;
};

struct resource {
    char service_name[TEXT_SIZE];
    struct buffer lines;
    size_t count;
};

static void copy_text(const struct wire_field *field, char text[TEXT_SIZE])
{
    snprintf(text, TEXT_SIZE, "%.*s", (int)field->content.left, (const char *)field->content.at);
    text_make_printable(text);
}

/* Lists, maps and bytes make no label. */
static bool read_value(struct cursor value, char text[TEXT_SIZE])
{
    for (struct wire_field field; wire_next(&value, &field);) {
        double real;
        if (field.number == VALUE_STRING && field.type == WIRE_BYTES) {
            copy_text(&field, text);
        } else if (field.number == VALUE_BOOL && field.type == WIRE_VARINT) {
            text_copy(text, TEXT_SIZE, field.value ? "true" : "false");
        } else if (field.number == VALUE_INT && field.type == WIRE_VARINT) {
            snprintf(text, TEXT_SIZE, "%" PRId64, (int64_t)field.value);
        } else if (field.number == VALUE_DOUBLE && field.type == WIRE_FIXED64) {
            memcpy(&real, field.content.at, sizeof real);
            snprintf(text, TEXT_SIZE, "%.15g", real);
        }
    }
    return !value.failed;
}

/* A process has no say in what we see for ourselves, and its command line may hold secrets. */
static bool is_wanted(const char *key)
{
    static const char *const unwanted[] = {"host.name", "container.id", "process.pid",
                                           "process.executable.name"};
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        if (strcmp(key, unwanted[i]) == 0)
            return false;
    return *key && !key[strspn(key, KEY_CHARACTERS)] && !text_after(key, "process.command");
}

/* With a dot in it, a key cannot pass for one of our labels. */
static void add_attribute(struct resource *resource, const char *key, const char *value)
{
    AUTO_FREE char *start = format_string("\n%s%s=", strchr(key, '.') ? "" : "resource.", key);
    if (resource->count == MAX_RESOURCE_ATTRIBUTES || strstr(resource->lines.data, start))
        return;
    resource->count++;
    buffer_printf(&resource->lines, "%s%s\n", start + 1, value);
}

static bool read_attribute(struct cursor attribute, struct resource *resource)
{
    char key[TEXT_SIZE] = "";
    char value[TEXT_SIZE] = "";
    for (struct wire_field field; wire_next(&attribute, &field);) {
        if (field.number == ATTRIBUTE_KEY && field.type == WIRE_BYTES)
            copy_text(&field, key);
        if (field.number == ATTRIBUTE_VALUE && field.type == WIRE_BYTES &&
            !read_value(field.content, value))
            return false;
    }
    if (strcmp(key, "service.name") == 0) {
        /* What an SDK says when it was given no name. */
        if (!text_after(value, "unknown_service"))
            text_copy(resource->service_name, sizeof resource->service_name, value);
    } else if (*value && is_wanted(key)) {
        add_attribute(resource, key, value);
    }
    return !attribute.failed;
}

static bool read_each(struct cursor message, uint64_t number,
                      bool (*read_one)(struct cursor, struct resource *), struct resource *resource)
{
    for (struct wire_field field; wire_next(&message, &field);)
        if (field.number == number && field.type == WIRE_BYTES &&
            !read_one(field.content, resource))
            return false;
    return !message.failed;
}

static bool read_resource(struct cursor message, struct resource *resource)
{
    return read_each(message, RESOURCE_ATTRIBUTE, read_attribute, resource);
}

static void replace_text(char **text, const char *value)
{
    free(*text);
    *text = *value ? copy_string(value) : NULL;
}

bool process_context_parse(struct process_context *context, const void *message, size_t size)
{
    struct resource resource = {""};
    buffer_printf(&resource.lines, "\n");
    bool is_sound =
        read_each(cursor_over(message, size), CONTEXT_RESOURCE, read_resource, &resource);
    if (is_sound) {
        replace_text(&context->service_name, resource.service_name);
        replace_text(&context->attributes, resource.lines.data + 1);
    }
    buffer_free(&resource.lines);
    return is_sound;
}

static bool is_context(const char *path)
{
    return text_after(path, "/memfd:" SIGNATURE) || text_after(path, "[anon:" SIGNATURE) ||
           text_after(path, "[anon_shmem:" SIGNATURE);
}

static bool read_header(const struct memory_reader *memory, uint64_t address,
                        struct published_header *header)
{
    return memory_reader_read(memory, address, header, sizeof *header) == sizeof *header &&
           memcmp(header->signature, SIGNATURE, sizeof header->signature) == 0 &&
           header->version == CONTEXT_VERSION && header->payload_size <= MAX_PAYLOAD_SIZE;
}

static bool read_update(struct process_context *context, const struct memory_reader *memory)
{
    struct published_header header;
    struct published_header again;
    if (!read_header(memory, context->address, &header)) {
        context->address = 0;
        return false;
    }
    context->interval = MIN(context->interval, UPDATE_INTERVAL);
    if (!header.published_at || header.published_at == context->published_at)
        return false;
    AUTO_FREE char *payload = allocate(header.payload_size + 1, 1);
    if (memory_reader_read(memory, header.payload, payload, header.payload_size) !=
            header.payload_size ||
        !read_header(memory, context->address, &again) || again.published_at != header.published_at)
        return false;
    context->published_at = header.published_at;
    return process_context_parse(context, payload, header.payload_size);
}

void process_context_await(struct process_context *context, int64_t started_at)
{
    context->next_look = started_at + LEAST_AGE;
}

static bool is_due(const struct process_context *context, int64_t now)
{
    return now >= context->next_look &&
           (!context->vain_search_at || context->samples_since_search >= SAMPLES_PER_SEARCH ||
            now - context->vain_search_at >= SEARCH_PATIENCE);
}

bool process_context_look(struct process_context *context, struct access *access, pid_t tid,
                          int64_t now)
{
    context->samples_since_search++;
    if (!is_due(context, now))
        return false;
    context->samples_since_search = 0;
    context->interval = MIN(MAX(2 * context->interval, FIRST_INTERVAL), LAST_INTERVAL);
    struct named_mapping found;
    if (!context->address && task_exists(tid) &&
        find_named_mapping(access, tid, is_context, &found))
        context->address = found.file.start;
    context->vain_search_at = context->address ? 0 : now;
    bool has_changed =
        context->address && read_update(context, &(struct memory_reader){access, tid, -1});
    context->next_look = now + context->interval;
    return has_changed;
}

void process_context_forget(struct process_context *context)
{
    free(context->service_name);
    free(context->attributes);
    *context = (struct process_context){0};
}

size_t labels_of_lines(struct profile *profile, const char *prefix, const char *text,
                       struct profile_label *labels)
{
    AUTO_FREE char *lines = *text ? copy_string(text) : NULL;
    size_t count = 0;
    for (char *rest = lines; rest && *rest; count++) {
        AUTO_FREE char *key = format_string("%s%s", prefix, strsep(&rest, "="));
        labels[count] = (struct profile_label){.key = profile_string(profile, key)};
        labels[count].text = profile_string(profile, strsep(&rest, "\n"));
    }
    return count;
}
