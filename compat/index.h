/* A hash index over items that the caller keeps, usually in an array. A zeroed one is empty.
 *
 *     INDEX_EACH_MATCH (match, &index, hash)
 *         if (same(&items[match.id], key))
 *             return match.id;
 *     index_insert(&index, hash, new_id);
 */
#pragma once

#include "compat/hash.h"

struct index_slot {
    uint32_t hash;
    uint32_t id_plus_one; /* 0 in a free slot */
};

struct index {
    struct index_slot *slots;
    uint32_t mask, count;
};

struct index_match {
    uint32_t hash, position, id;
};

void index_free(struct index *index);
void index_insert(struct index *index, uint64_t hash, uint32_t id);
void index_remove(struct index *index, uint64_t hash, uint32_t id);

static inline void index_prefetch(const struct index *index, uint64_t hash)
{
    if (index->slots)
        __builtin_prefetch(&index->slots[hash & index->mask]);
}

static inline struct index_match index_search(uint64_t hash)
{
    return (struct index_match){.hash = (uint32_t)hash, .position = (uint32_t)hash};
}

static inline bool index_next_match(const struct index *index, struct index_match *match)
{
    while (index->slots) {
        const struct index_slot *slot = &index->slots[match->position++ & index->mask];
        if (!slot->id_plus_one)
            break;
        if (slot->hash == match->hash) {
            match->id = slot->id_plus_one - 1;
            return true;
        }
    }
    return false;
}

#define INDEX_EACH_MATCH(match, index, hash)                                                       \
    for (struct index_match match = index_search(hash); index_next_match(index, &(match));)
