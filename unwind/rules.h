/* The unwind rule for each (file, address), worked out once and shared by all processes. */
#pragma once

#include "compat/array.h"
#include "compat/index.h"
#include "unwind/image.h"

/* Expression 0 gives the CFA, and expression n + 1 register n; an empty one leaves it as it is. */
struct general_rule {
    uint32_t size; /* in bytes, with the operations */
    bool is_signal_frame;
    uint8_t return_column;
    uint16_t starts[MAX_REGISTERS + 2];
    Dwarf_Op ops[];
};

struct cached_rule {
    uint64_t address;
    uint32_t image;
    struct rule rule;
};

/* A row of CFI, kept under each stretch of code that it was asked about. Most new addresses lie in
 * a row that we have seen. */
struct cached_row {
    uint64_t start;
    uint32_t size, image;
    struct rule rule;
};

#define RULE_SETS 16384
#define ROW_SETS 6553
#define ROW_WAYS 4

/* In each set the newer entries come first. */
struct rule_tables {
    struct cached_rule rules[RULE_SETS][2]; /* a set fills one cache line */
    struct cached_row rows[ROW_SETS][ROW_WAYS];
};

struct rule_cache {
    struct rule_tables *tables;
    ARRAY(struct general_rule *) general;
    struct index general_index;
    uint64_t misses; /* times that libdw was asked */
};

void rule_cache_init(struct rule_cache *cache);
void rule_cache_free(struct rule_cache *cache);

/* For a return address, `address` is already less one. The result lasts until the next call. */
const struct rule *rule_cache_fill(struct rule_cache *cache, struct cached_rule *set,
                                   struct image *image, uint64_t address, bool is_return_address);

static inline const struct rule *rule_for(struct rule_cache *cache, struct image *image,
                                          uint64_t address, bool is_return_address)
{
    struct cached_rule *set =
        cache->tables->rules[hash_mix((uint64_t)image->id << 40, address) % RULE_SETS];
    for (int way = 0; way < 2; way++)
        if (set[way].address == address && set[way].image == image->id)
            return &set[way].rule;
    return rule_cache_fill(cache, set, image, address, is_return_address);
}

/* What the code itself says, whether or not there is CFI. Not cached. */
struct rule rule_from_code(const struct image *image, uint64_t address, bool is_return_address);
