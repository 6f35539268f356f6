/* The unwind rule for each (file, address), worked out once and shared by all processes. */
#pragma once

#include "compat/array.h"
#include "compat/index.h"
#include "unwind/analysis.h"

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

#define ROW_STRETCH 512

/* The part of a row of CFI that lies in one stretch of code. Samples land on ever new addresses,
 * but mostly in a row that we have seen. */
struct cached_row {
    uint32_t stretch, image;
    uint16_t first, size;
    struct rule rule;
};

#define RULE_SETS 8192
#define ROW_SETS 4096
#define ROW_WAYS 4

/* Small, because most of a walk's time goes to cache misses. Newer entries come first in a set. */
struct rule_tables {
    struct cached_rule rules[RULE_SETS][2]; /* return addresses, and code without CFI */
    struct cached_row rows[ROW_SETS][ROW_WAYS];
};

struct rule_cache {
    struct rule_tables *tables;
    ARRAY(struct general_rule *) general;
    struct index general_index;
    struct analysis_cache analyses;
    uint64_t misses; /* times that libdw was asked */
};

void rule_cache_init(struct rule_cache *cache);
void rule_cache_free(struct rule_cache *cache);

const struct rule *rule_cache_fill(struct rule_cache *cache, struct image *image, uint64_t address,
                                   bool is_return_address);

static inline struct cached_rule *rule_set_of(const struct rule_cache *cache,
                                              const struct image *image, uint64_t address)
{
    return cache->tables->rules[hash_mix((uint64_t)image->id << 40, address) % RULE_SETS];
}

static inline const struct rule *rule_at_address(const struct rule_cache *cache,
                                                 const struct image *image, uint64_t address)
{
    const struct cached_rule *set = rule_set_of(cache, image, address);
    for (int way = 0; way < 2; way++)
        if (set[way].address == address && set[way].image == image->id)
            return &set[way].rule;
    return NULL;
}

/* For a return address, `address` is already less one. The result lasts until the next call. */
static inline const struct rule *rule_for(struct rule_cache *cache, struct image *image,
                                          uint64_t address, bool is_return_address)
{
    const struct rule *rule = is_return_address ? rule_at_address(cache, image, address) : NULL;
    return rule ? rule : rule_cache_fill(cache, image, address, is_return_address);
}

/* What the code itself says, whether or not there is CFI. Not cached. */
struct rule rule_from_code(const struct image *image, uint64_t address, bool is_return_address);
