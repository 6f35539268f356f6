/* One chunk of a Java Flight Recorder file. It describes its own types, so values are found by the
 * names of their fields (jdk/jfr/internal/consumer in OpenJDK). */
#pragma once

#include "compat/cursor.h"
#include "compat/string_table.h"

#define JFR_MAGIC "FLR"
#define JFR_HEADER_SIZE 68
/* What async-profiler gives a method that is not Java's. */
#define JFR_NATIVE_DESCRIPTOR "()L;"
/* Our own event, for amounts that are not counts of samples. */
#define JFR_WEIGHED_EVENT "oldflame.Sample"

/* The first two types of record. All others are events. */
enum {
    JFR_METADATA,
    JFR_CHECKPOINT,
};

/* The first byte of a string. */
enum jfr_encoding {
    JFR_NULL,
    JFR_EMPTY,
    JFR_POOLED,
    JFR_UTF8,
    JFR_CHARS,
    JFR_LATIN1,
};

struct jfr_type;

/* Where a value is written. With no type, there is none, and all that is asked of it is empty. */
struct jfr_value {
    const struct jfr_type *type;
    struct cursor bytes;
};

struct jfr_field {
    const char *name;
    uint64_t type_id;
    const struct jfr_type *type;
    bool is_pooled, is_array;
};

struct jfr_type {
    uint64_t id;
    const char *name;
    size_t first_field, field_count;
    enum {
        JFR_STRUCT,
        JFR_STRING,
        JFR_INTEGER,
        JFR_FIXED, /* of `size` bytes */
    } form;
    size_t size;
};

struct jfr_constant {
    uint64_t key;
    struct jfr_value value;
};

struct jfr_chunk {
    struct cursor whole, records; /* the second are those still to read */
    int64_t start_ns, duration_ns;
    uint64_t start_ticks, ticks_per_second;
    bool is_damaged;
    size_t steps_left; /* types may nest without taking any bytes */

    struct string_table texts;
    ARRAY(uint32_t) strings;
    ARRAY(struct jfr_type) types;
    ARRAY(struct jfr_field) fields;
    ARRAY(struct jfr_constant) constants;
    struct index type_index, constant_index;
};

/* Takes the next chunk from the file. Close it even if it is damaged. */
void jfr_chunk_open(struct jfr_chunk *chunk, struct cursor *file);
void jfr_chunk_close(struct jfr_chunk *chunk);
bool jfr_next_event(struct jfr_chunk *chunk, struct jfr_value *event);

const struct jfr_type *jfr_find_type(const struct jfr_chunk *chunk, uint64_t id);
/* A field's value, looked up in its pool if it is there. For an array, pass it to jfr_count. */
struct jfr_value jfr_get(struct jfr_chunk *chunk, struct jfr_value value, const char *field);
uint64_t jfr_number(struct jfr_value value);
/* Of a string, or of the first field of what wraps one. It lasts as long as the chunk. */
const char *jfr_text(struct jfr_chunk *chunk, struct jfr_value value);
/* Makes an array's value that of its first item, and returns how many there are. */
uint64_t jfr_count(struct jfr_value *array);
/* Goes on to what follows the value. */
void jfr_skip(struct jfr_chunk *chunk, struct jfr_value *value);
