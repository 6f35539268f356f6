/* The one reader for binary input. Reading past the end yields zeros and sets `failed`, so a
 * parser checks once, at its end. Integers are in the host's byte order. */
#pragma once

#include <string.h>

#include "compat/base.h"

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    return (struct cursor){.at = bytes, .left = size};
}

/* The next `size` bytes, or NULL. */
static inline const void *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > cursor->left) {
        cursor->failed = true;
        return NULL;
    }
    const uint8_t *taken = cursor->at;
    cursor->at += size;
    cursor->left -= size;
    return taken;
}

#define DEFINE_CURSOR_READER(name, type)                                                           \
    static inline type name(struct cursor *cursor)                                                 \
    {                                                                                              \
        type value = 0;                                                                            \
        const void *bytes = cursor_take(cursor, sizeof value);                                     \
        if (bytes)                                                                                 \
            memcpy(&value, bytes, sizeof value);                                                   \
        return value;                                                                              \
    }

DEFINE_CURSOR_READER(cursor_u8, uint8_t)
DEFINE_CURSOR_READER(cursor_u16, uint16_t)
DEFINE_CURSOR_READER(cursor_u32, uint32_t)
DEFINE_CURSOR_READER(cursor_u64, uint64_t)

/* The next NUL-terminated string, or "". */
static inline const char *cursor_string(struct cursor *cursor)
{
    const char *text = cursor_take(cursor, strnlen((const char *)cursor->at, cursor->left) + 1);
    return text ? text : "";
}

/* A cursor over what lies `offset` bytes further on. */
static inline struct cursor cursor_from(struct cursor cursor, uint64_t offset)
{
    cursor_take(&cursor, offset);
    return cursor;
}

/* Protobuf's varint, which DWARF calls ULEB128. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}
