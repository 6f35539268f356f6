/* Filling and packing protobuf-c messages. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <string.h>

#include "compat/buffer.h"

#define PROTO_MAX_VARINT 10

/* Sets an optional number or flag. Zero is left off the wire, as proto3 readers expect. */
#define PROTO_SET(message, field, value)                                                           \
    ((message).field = (value), (void)((message).has_##field = (message).field != 0))

/* Points a repeated field at `count` items. */
#define PROTO_LIST(message, field, items, count)                                                   \
    ((message).field = (items), (void)((message).n_##field = (count)))

static inline ProtobufCBinaryData proto_bytes(const void *bytes, size_t size)
{
    return (ProtobufCBinaryData){size, (uint8_t *)bytes};
}

/* Messages of one type that follow one another read as one, with their repeated fields joined.
 * That lets a large message be written a few items at a time. */
static inline void proto_append(struct buffer *out, const ProtobufCMessage *message)
{
    char *room = buffer_reserve(out, protobuf_c_message_get_packed_size(message));
    buffer_commit(out, protobuf_c_message_pack(message, (uint8_t *)room));
}

/* NULL if the bytes are not such a message. Keep the result in an AUTO_MESSAGE variable. */
static inline void *proto_unpack(const ProtobufCMessageDescriptor *type, const struct buffer *bytes)
{
    return protobuf_c_message_unpack(type, NULL, bytes->size, (const uint8_t *)bytes->data);
}

#define AUTO_MESSAGE __attribute__((cleanup(proto_free_at)))

static inline void proto_free_at(void *address)
{
    ProtobufCMessage *message;
    memcpy(&message, address, sizeof message);
    if (message)
        protobuf_c_message_free_unpacked(message, NULL);
}
