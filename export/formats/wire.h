/* Reads protobuf fields in place. protobuf-c would allocate for every label of every sample. */
#pragma once

#include "compat/cursor.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

struct wire_field {
    uint64_t number;
    enum wire_type type;
    uint64_t value;        /* of a varint, else 0 */
    struct cursor content; /* the field's bytes; for a varint, the varint itself */
};

static inline uint64_t wire_varint(struct cursor *cursor)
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

/* False at the end of the message, and where it is malformed, which sets `failed`. */
static inline bool wire_next(struct cursor *message, struct wire_field *field)
{
    if (!message->left)
        return false;
    uint64_t key = wire_varint(message);
    field->number = key >> 3;
    field->type = key & 7;
    field->value = 0;
    if (field->type == WIRE_VARINT) {
        field->content = *message;
        field->value = wire_varint(message);
        field->content.left -= message->left;
    } else {
        uint64_t size = field->type == WIRE_BYTES     ? wire_varint(message)
                        : field->type == WIRE_FIXED64 ? 8
                        : field->type == WIRE_FIXED32 ? 4
                                                      : UINT64_MAX;
        field->content = cursor_over(cursor_take(message, size), size);
    }
    message->failed |= field->number == 0;
    return !message->failed;
}
