#include "runtimes/remote.h"

#include <assert.h>

#define SMALLEST_PAGE (4 * KIB)

uint64_t remote_word(const struct runtime_process *process, uint64_t address)
{
    uint64_t word;
    return address && remote_read(process, address, &word, sizeof word) ? word : 0;
}

bool remote_string(const struct runtime_process *process, uint64_t address, char *out, size_t size)
{
    assert(size > 0);
    out[address ? remote_read_some(process, address, out, size - 1) : 0] = '\0';
    return *out;
}

bool remote_object_read(const struct runtime_process *process, uint64_t address, uint64_t size,
                        struct remote_object *object)
{
    bool is_read = address && size && size <= sizeof object->bytes &&
                   remote_read(process, address, object->bytes, size);
    object->size = is_read ? size : 0;
    return is_read;
}

void remote_cache_reset(struct remote_cache *cache, const struct runtime_process *process,
                        size_t read_behind)
{
    assert(read_behind <= MAX_READ_BEHIND);
    cache->process = process;
    cache->read_behind = read_behind;
    cache->reads = 0;
}

const struct memory *remote_cache_get(struct remote_cache *cache, uint64_t address, size_t size)
{
    assert(size <= MAX_REMOTE_OBJECT_SIZE);
    for (size_t i = 0; i < MIN(cache->reads, REMOTE_CACHE_BLOCKS); i++) {
        const struct memory *block = &cache->blocks[i];
        if (address >= block->address && address + size <= block->address + block->size)
            return block;
    }
    size_t slot = cache->reads++ % REMOTE_CACHE_BLOCKS;
    /* The page before may not be mapped. */
    size_t behind = MIN(cache->read_behind, address % SMALLEST_PAGE);
    bool is_read = remote_read(cache->process, address - behind, cache->bytes[slot], behind + size);
    cache->blocks[slot] =
        (struct memory){address - behind, cache->bytes[slot], is_read ? behind + size : 0};
    return is_read ? &cache->blocks[slot] : NULL;
}
