/* Reading the JVM's C++ objects. What cannot be read comes as zeros. */
#pragma once

#include "agent/runtimes/hotspot/layout.h"
#include "compat/cursor.h"

#define WORD UINT64_C(8)

struct object {
    size_t size;
    uint8_t bytes[MAX_OBJECT_SIZE];
};

static inline bool object_read(const struct host_process *host, uint64_t address, uint64_t size,
                               struct object *object)
{
    bool is_read = address && size && size <= sizeof object->bytes &&
                   host_read(host, address, object->bytes, size);
    object->size = is_read ? size : 0;
    return is_read;
}

static inline uint64_t memory_value(const struct memory *memory, uint64_t address, size_t size)
{
    uint64_t value = 0;
    memory_read(memory, address, size, &value);
    return value;
}

static inline uint64_t field_of_size(const struct object *object, uint64_t offset, size_t size)
{
    return memory_value(&(struct memory){0, object->bytes, object->size}, offset, size);
}

#define field_u8(object, offset) ((uint8_t)field_of_size(object, offset, 1))
#define field_u16(object, offset) ((uint16_t)field_of_size(object, offset, 2))
#define field_u32(object, offset) ((uint32_t)field_of_size(object, offset, 4))
#define field_u64(object, offset) field_of_size(object, offset, 8)

static inline uint64_t read_word(const struct host_process *host, uint64_t address)
{
    uint64_t word;
    return address && host_read(host, address, &word, sizeof word) ? word : 0;
}

/* A C string, cut to fit. False if there is none. */
static inline bool read_text(const struct host_process *host, uint64_t address, char *out,
                             size_t size)
{
    out[address ? memory_reader_read(&host->memory, address, out, size - 1) : 0] = '\0';
    return *out;
}

/* HotSpot's numbers of one to five bytes, each worth 64 times the one before; a byte below 192 is
 * the last. Since JDK 20 all bytes are one higher, so that none is zero. */
static inline uint32_t cursor_packed(struct cursor *cursor, uint64_t version)
{
    uint32_t sum = 0;
    for (unsigned shift = 0; shift <= 24; shift += 6) {
        uint8_t byte = cursor_u8(cursor);
        sum += (uint32_t)(byte - (version >= 20)) << shift;
        if (byte < 192)
            break;
    }
    return sum;
}
