/* Reading another process. Its memory may be anything and may change at any time, so every read
 * can fail, and what cannot be read comes as zeros. Each read costs a system call. */
#pragma once

#include "runtimes/process.h"

#define WORD_SIZE UINT64_C(8)

/* Returns how many bytes could be read before the first hole. */
static inline size_t remote_read_some(const struct runtime_process *process, uint64_t address,
                                      void *out, size_t size)
{
    return process->read_memory(process->context, address, out, size);
}

/* All the bytes, or false. */
static inline bool remote_read(const struct runtime_process *process, uint64_t address, void *out,
                               size_t size)
{
    return remote_read_some(process, address, out, size) == size;
}

uint64_t remote_word(const struct runtime_process *process, uint64_t address);
/* A C string, cut to fit. False if it is missing or empty. */
bool remote_string(const struct runtime_process *process, uint64_t address, char *out, size_t size);

/* Whether a word could be the address of a structure. */
static inline bool is_pointer(uint64_t word)
{
    return word >= 64 * KIB && word >> 56 == 0 && word % sizeof word == 0;
}

/* The number at an address in bytes that were read before. */
static inline uint64_t memory_value(const struct memory *memory, uint64_t address, size_t size)
{
    uint64_t value = 0;
    memory_read(memory, address, size, &value);
    return value;
}

#define MAX_REMOTE_OBJECT_SIZE 512

/* A copy of one structure. */
struct remote_object {
    size_t size;
    uint8_t bytes[MAX_REMOTE_OBJECT_SIZE];
};

/* On failure all its fields are 0. */
bool remote_object_read(const struct runtime_process *process, uint64_t address, uint64_t size,
                        struct remote_object *object);

static inline uint64_t field_of_size(const struct remote_object *object, uint64_t offset,
                                     size_t size)
{
    return memory_value(&(struct memory){0, object->bytes, object->size}, offset, size);
}

#define field_u8(object, offset) ((uint8_t)field_of_size(object, offset, 1))
#define field_u16(object, offset) ((uint16_t)field_of_size(object, offset, 2))
#define field_u32(object, offset) ((uint32_t)field_of_size(object, offset, 4))
#define field_u64(object, offset) field_of_size(object, offset, 8)

enum {
    REMOTE_CACHE_BLOCKS = 4,
    MAX_READ_BEHIND = 2048,
};

/* For a chain of structures of which each mostly lies just below the last, as an interpreter's
 * frames do: one read takes in several. */
struct remote_cache {
    const struct runtime_process *process;
    size_t read_behind, reads;
    struct memory blocks[REMOTE_CACHE_BLOCKS];
    uint8_t bytes[REMOTE_CACHE_BLOCKS][MAX_READ_BEHIND + MAX_REMOTE_OBJECT_SIZE];
};

/* Empties it. Each read will begin up to `read_behind` bytes early. */
void remote_cache_reset(struct remote_cache *cache, const struct runtime_process *process,
                        size_t read_behind);
/* Memory that holds these bytes until the next call, or NULL. */
const struct memory *remote_cache_get(struct remote_cache *cache, uint64_t address, size_t size);
