#include "compat/index.h"

#include "compat/memory.h"

void index_free(struct index *index)
{
    free(index->slots);
    *index = (struct index){0};
}

static void place(struct index *index, struct index_slot slot)
{
    uint32_t position = slot.hash;
    while (index->slots[position & index->mask].id_plus_one)
        position++;
    index->slots[position & index->mask] = slot;
}

static void grow(struct index *index)
{
    struct index old = *index;
    index->mask = old.slots ? old.mask * 2 + 1 : 15;
    index->slots = allocate((size_t)index->mask + 1, sizeof *index->slots);
    for (size_t i = 0; old.slots && i <= old.mask; i++)
        if (old.slots[i].id_plus_one)
            place(index, old.slots[i]);
    free(old.slots);
}

void index_insert(struct index *index, uint64_t hash, uint32_t id)
{
    if (!index->slots || index->count >= index->mask / 4 * 3)
        grow(index);
    place(index, (struct index_slot){(uint32_t)hash, id + 1});
    index->count++;
}

/* Moves later slots of the same run up, so that searches need no tombstones. */
static void vacate(struct index *index, uint32_t hole)
{
    uint32_t mask = index->mask;
    for (uint32_t at = hole + 1; index->slots[at & mask].id_plus_one; at++) {
        uint32_t from_home = (at - index->slots[at & mask].hash) & mask;
        if (from_home >= at - hole) {
            index->slots[hole & mask] = index->slots[at & mask];
            hole = at;
        }
    }
    index->slots[hole & mask] = (struct index_slot){0};
    index->count--;
}

void index_remove(struct index *index, uint64_t hash, uint32_t id)
{
    INDEX_EACH_MATCH (match, index, hash) {
        if (match.id == id) {
            vacate(index, match.position - 1);
            return;
        }
    }
}
