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

/* False at the end of the message, and where it is malformed, which sets `failed`. */
static inline bool wire_next(struct cursor *message, struct wire_field *field)
{
    if (!message->left)
        return false;
    uint64_t key = cursor_varint(message);
    field->number = key >> 3;
    field->type = key & 7;
    field->value = 0;
    if (field->type == WIRE_VARINT) {
        field->content = *message;
        field->value = cursor_varint(message);
        field->content.left -= message->left;
    } else {
        uint64_t size = field->type == WIRE_BYTES     ? cursor_varint(message)
                        : field->type == WIRE_FIXED64 ? 8
                        : field->type == WIRE_FIXED32 ? 4
                                                      : UINT64_MAX;
        field->content = cursor_over(cursor_take(message, size), size);
    }
    message->failed |= field->number == 0;
    return !message->failed;
}
