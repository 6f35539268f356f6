/* Objects on V8's heap. A value is a small integer, or an object's address plus one. */
#pragma once

#include "runtimes/v8/v8.h"

#define V8_NO_TYPE (-1)
#define V8_TEXT_SIZE 256

static inline bool is_smi(uint64_t value)
{
    return (uint32_t)value == 0;
}

static inline int32_t smi_value(uint64_t value)
{
    return (int32_t)(value >> 32);
}

/* Of a weak reference too. */
static inline uint64_t address_of(uint64_t value)
{
    return value & ~UINT64_C(3);
}

int v8_type_of_map(struct v8 *v8, uint64_t map);
/* Returns its type, or V8_NO_TYPE with all its fields 0. It may be shorter than `size`. */
int v8_read(struct v8 *v8, uint64_t value, size_t size, struct remote_object *object);
uint64_t v8_field(const struct v8 *v8, uint64_t value, uint64_t offset);
/* An array of bytes, or its first part, in the scratch memory. */
struct cursor v8_bytes(struct v8 *v8, uint64_t array);

/* A string's characters, where they lie in one piece. */
struct v8_characters {
    uint64_t address;
    uint32_t count, width;
};

bool v8_characters_of(struct v8 *v8, uint64_t string, struct v8_characters *characters);
/* As UTF-8, cut to fit. False, with an empty text, if it is no string. */
bool v8_text(struct v8 *v8, uint64_t string, char out[V8_TEXT_SIZE]);
