#include "export/formats/jfr.h"

#include <endian.h>

#include "compat/buffer.h"
#include "compat/text.h"

#define MAX_DEPTH 16
#define STEPS_PER_BYTE 256
#define COMPRESSED_INTEGERS 1

/* As a varint, but a ninth byte counts whole. */
static uint64_t read_integer(struct cursor *bytes)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 56; shift += 7) {
        uint8_t byte = cursor_u8(bytes);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    return value | (uint64_t)cursor_u8(bytes) << 56;
}

/* Of things that take at least a byte each. */
static uint64_t read_count(struct cursor *bytes)
{
    uint64_t count = read_integer(bytes);
    bytes->failed |= count > bytes->left;
    return bytes->failed ? 0 : count;
}

/* Reads past a string, and with `out` appends it. Returns its key if it is in a pool, else 0. */
static uint64_t read_string(struct cursor *bytes, struct buffer *out)
{
    enum jfr_encoding encoding = cursor_u8(bytes);
    if (encoding <= JFR_POOLED)
        return encoding == JFR_POOLED ? read_integer(bytes) : 0;
    bytes->failed |= encoding > JFR_LATIN1;
    uint64_t length = read_count(bytes);
    if (encoding == JFR_UTF8 || (encoding == JFR_LATIN1 && !out)) {
        const void *text = cursor_take(bytes, length);
        if (text && out)
            buffer_append(out, text, length);
        return 0;
    }
    for (uint32_t high = 0; length--;) {
        uint32_t unit = encoding == JFR_CHARS ? (uint16_t)read_integer(bytes) : cursor_u8(bytes);
        bool is_high = unit >> 10 == 0xd800 >> 10;
        uint32_t character = high ? 0x10000 + ((high & 0x3ff) << 10 | (unit & 0x3ff)) : unit;
        high = is_high ? unit : 0;
        char utf8[UTF8_LONGEST];
        if (out && !is_high)
            buffer_append(out, utf8, (size_t)(text_put_utf8(utf8, character) - utf8));
    }
    return 0;
}

static const char *read_name(struct jfr_chunk *chunk, struct cursor *bytes)
{
    uint64_t number = read_integer(bytes);
    bytes->failed |= number >= chunk->strings.count;
    return bytes->failed ? "" : string_table_get(&chunk->texts, chunk->strings.items[number]);
}

const struct jfr_type *jfr_find_type(const struct jfr_chunk *chunk, uint64_t id)
{
    INDEX_EACH_MATCH (match, &chunk->type_index, hash_mix(0, id))
        if (chunk->types.items[match.id].id == id)
            return &chunk->types.items[match.id];
    return NULL;
}

static void add_type(struct jfr_chunk *chunk, uint64_t id, const char *name)
{
    static const struct jfr_type primitives[] = {
        {.name = "java.lang.String", .form = JFR_STRING},
        {.name = "long", .form = JFR_INTEGER},
        {.name = "int", .form = JFR_INTEGER},
        {.name = "short", .form = JFR_INTEGER},
        {.name = "char", .form = JFR_INTEGER},
        {.name = "byte", .form = JFR_FIXED, .size = 1},
        {.name = "boolean", .form = JFR_FIXED, .size = 1},
        {.name = "float", .form = JFR_FIXED, .size = 4},
        {.name = "double", .form = JFR_FIXED, .size = 8},
    };
    struct jfr_type type = {.name = name};
    for (size_t i = 0; i < COUNT_OF(primitives); i++)
        type = strcmp(name, primitives[i].name) == 0 ? primitives[i] : type;
    type.id = id;
    type.first_field = chunk->fields.count;
    if (!jfr_find_type(chunk, id))
        index_insert(&chunk->type_index, hash_mix(0, id), (uint32_t)chunk->types.count);
    ARRAY_PUSH(chunk->types, type);
}

/* Each element is followed by its children, so a field belongs to the last class before it. */
static uint64_t read_element(struct jfr_chunk *chunk, struct cursor *bytes)
{
    const char *element = read_name(chunk, bytes);
    struct jfr_field field = {.name = ""};
    for (uint64_t left = read_count(bytes); left--;) {
        const char *key = read_name(chunk, bytes);
        const char *value = read_name(chunk, bytes);
        if (!strcmp(key, "name"))
            field.name = value;
        else if (!strcmp(key, "id") || !strcmp(key, "class"))
            field.type_id = strtoull(value, NULL, 10);
        field.is_pooled |= !strcmp(key, "constantPool") && !strcmp(value, "true");
        field.is_array |= !strcmp(key, "dimension") && strcmp(value, "0") != 0;
    }
    if (!strcmp(element, "class")) {
        add_type(chunk, field.type_id, field.name);
    } else if (!strcmp(element, "field") && chunk->types.count) {
        ARRAY_PUSH(chunk->fields, field);
        chunk->types.items[chunk->types.count - 1].field_count++;
    }
    return read_count(bytes);
}

/* Returns its fields, and moves `records` past it. */
static struct cursor take_record(struct cursor *records, uint64_t *type)
{
    struct cursor record = *records;
    uint64_t size = read_integer(&record);
    size_t taken = records->left - record.left;
    records->failed |= size <= taken;
    record.failed |= !cursor_take(records, size);
    record.left = record.failed ? 0 : size - taken;
    *type = read_integer(&record);
    return record;
}

/* Both kinds of record start with a time, a length and a number. */
static void skip_times(struct cursor *record)
{
    for (int i = 0; i < 3; i++)
        read_integer(record);
}

static void read_metadata(struct jfr_chunk *chunk, struct cursor at)
{
    uint64_t type;
    struct cursor bytes = take_record(&at, &type);
    skip_times(&bytes);
    for (uint64_t left = read_count(&bytes); left-- && !bytes.failed;) {
        AUTO_BUFFER struct buffer text = {0};
        read_string(&bytes, &text);
        ARRAY_PUSH(chunk->strings, string_table_add(&chunk->texts, text.data ?: ""));
    }
    for (uint64_t left = 1; left && !bytes.failed; left--)
        left += read_element(chunk, &bytes);
    ARRAY_EACH (field, chunk->fields)
        bytes.failed |= !(field->type = jfr_find_type(chunk, field->type_id));
    chunk->is_damaged |= bytes.failed || type != JFR_METADATA;
}

static void skip_field(struct jfr_chunk *chunk, const struct jfr_field *field, struct cursor *bytes,
                       int depth);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static void skip_value(struct jfr_chunk *chunk, const struct jfr_type *type, struct cursor *bytes,
                       int depth)
{
    bytes->failed |= depth > MAX_DEPTH;
    if (type->form == JFR_STRING)
        read_string(bytes, NULL);
    else if (type->form == JFR_INTEGER)
        read_integer(bytes);
    else if (type->form == JFR_FIXED)
        cursor_take(bytes, type->size);
    for (size_t i = 0; type->form == JFR_STRUCT && i < type->field_count && !bytes->failed; i++)
        skip_field(chunk, &chunk->fields.items[type->first_field + i], bytes, depth + 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static void skip_field(struct jfr_chunk *chunk, const struct jfr_field *field, struct cursor *bytes,
                       int depth)
{
    uint64_t count = field->is_array ? read_count(bytes) : 1;
    bytes->failed |= count >= chunk->steps_left;
    chunk->steps_left -= bytes->failed ? chunk->steps_left : count + 1;
    while (count-- && !bytes->failed) {
        if (field->is_pooled)
            read_integer(bytes);
        else
            skip_value(chunk, field->type, bytes, depth);
    }
    chunk->is_damaged |= bytes->failed;
}

void jfr_skip(struct jfr_chunk *chunk, struct jfr_value *value)
{
    skip_value(chunk, value->type, &value->bytes, 0);
}

static struct jfr_value find_constant(const struct jfr_chunk *chunk, const struct jfr_type *type,
                                      uint64_t key)
{
    INDEX_EACH_MATCH (match, &chunk->constant_index, hash_pair(type->id, key)) {
        const struct jfr_constant *constant = &chunk->constants.items[match.id];
        if (constant->key == key && constant->value.type == type)
            return constant->value;
    }
    return (struct jfr_value){NULL};
}

static void read_checkpoint(struct jfr_chunk *chunk, struct cursor bytes)
{
    skip_times(&bytes);
    cursor_u8(&bytes);
    for (uint64_t pools = read_count(&bytes); pools-- && !bytes.failed;) {
        const struct jfr_type *type = jfr_find_type(chunk, read_integer(&bytes));
        bytes.failed |= !type;
        for (uint64_t left = read_count(&bytes); type && left-- && !bytes.failed;) {
            uint64_t key = read_integer(&bytes);
            if (!find_constant(chunk, type, key).type) {
                index_insert(&chunk->constant_index, hash_pair(type->id, key),
                             (uint32_t)chunk->constants.count);
                ARRAY_PUSH(chunk->constants, (struct jfr_constant){key, {type, bytes}});
            }
            skip_value(chunk, type, &bytes, 0);
        }
    }
    chunk->is_damaged |= bytes.failed;
}

void jfr_chunk_open(struct jfr_chunk *chunk, struct cursor *file)
{
    struct cursor header = *file;
    const char *magic = cursor_take(&header, sizeof JFR_MAGIC);
    unsigned major = be16toh(cursor_u16(&header));
    cursor_u16(&header);
    uint64_t words[7];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = be64toh(cursor_u64(&header));
    uint32_t features = be32toh(cursor_u32(&header));
    const void *start = cursor_take(file, words[0]);
    *chunk = (struct jfr_chunk){
        .start_ns = (int64_t)words[3],
        .duration_ns = (int64_t)words[4],
        .start_ticks = words[5],
        .ticks_per_second = words[6],
        .is_damaged = header.failed || !start || words[0] <= JFR_HEADER_SIZE || !words[6] ||
                      memcmp(magic, JFR_MAGIC, sizeof JFR_MAGIC) != 0 || major < 1 || major > 2 ||
                      !(features & COMPRESSED_INTEGERS) || (words[3] | words[4]) >> 62,
    };
    if (chunk->is_damaged)
        return;
    chunk->whole = cursor_over(start, words[0]);
    chunk->steps_left = STEPS_PER_BYTE * words[0];
    chunk->records = cursor_from(chunk->whole, JFR_HEADER_SIZE);
    read_metadata(chunk, cursor_from(chunk->whole, words[2]));
    for (struct cursor records = chunk->records; records.left && !chunk->is_damaged;) {
        uint64_t type;
        struct cursor record = take_record(&records, &type);
        chunk->is_damaged |= record.failed;
        if (type == JFR_CHECKPOINT)
            read_checkpoint(chunk, record);
    }
}

void jfr_chunk_close(struct jfr_chunk *chunk)
{
    string_table_free(&chunk->texts);
    ARRAY_FREE(chunk->strings);
    ARRAY_FREE(chunk->types);
    ARRAY_FREE(chunk->fields);
    ARRAY_FREE(chunk->constants);
    index_free(&chunk->type_index);
    index_free(&chunk->constant_index);
}

bool jfr_next_event(struct jfr_chunk *chunk, struct jfr_value *event)
{
    while (chunk->records.left && !chunk->is_damaged) {
        uint64_t type;
        event->bytes = take_record(&chunk->records, &type);
        if (type > JFR_CHECKPOINT && (event->type = jfr_find_type(chunk, type)))
            return true;
    }
    return false;
}

struct jfr_value jfr_get(struct jfr_chunk *chunk, struct jfr_value value, const char *field)
{
    for (size_t i = 0; value.type && i < value.type->field_count && !chunk->is_damaged; i++) {
        const struct jfr_field *each = &chunk->fields.items[value.type->first_field + i];
        if (field && strcmp(each->name, field) != 0)
            skip_field(chunk, each, &value.bytes, 0);
        else if (each->is_pooled)
            return find_constant(chunk, each->type, read_integer(&value.bytes));
        else
            return (struct jfr_value){each->type, value.bytes};
    }
    return (struct jfr_value){NULL};
}

uint64_t jfr_number(struct jfr_value value)
{
    return value.type ? read_integer(&value.bytes) : 0;
}

uint64_t jfr_count(struct jfr_value *array)
{
    return array->type ? read_count(&array->bytes) : 0;
}

const char *jfr_text(struct jfr_chunk *chunk, struct jfr_value value)
{
    AUTO_BUFFER struct buffer text = {0};
    for (int depth = 0; value.type && depth < MAX_DEPTH; depth++) {
        if (value.type->form != JFR_STRING) {
            value = jfr_get(chunk, value, NULL);
            continue;
        }
        uint64_t key = read_string(&value.bytes, &text);
        value = key ? find_constant(chunk, value.type, key) : (struct jfr_value){NULL};
    }
    chunk->steps_left -= MIN(chunk->steps_left, text.size / 16);
    return string_table_get(&chunk->texts, string_table_add(&chunk->texts, text.data ?: ""));
}
