/* The stretches of generated code that one file has announced, each as its newest entry has it. */
#pragma once

#include <sys/queue.h>

#include "compat/base.h"

/* The ranges of all files, so that one bound holds however many there are. */
struct jit_pool {
    TAILQ_HEAD(, jit_range) by_use; /* the least recently used first */
    size_t count;
};

void jit_pool_init(struct jit_pool *pool);

/* Empty once `pool` is set. It must stay in place while it holds anything. */
struct jit_ranges {
    struct jit_pool *pool;
    void *tree;
};

/* The name stays in the file until a sample needs it. */
struct jit_range {
    uint64_t start, end;
    uint64_t entry;              /* its offset in the file */
    uint32_t function, named_in; /* `named_in` is the names' generation plus one, or 0 */
    struct jit_ranges *owner;
    TAILQ_ENTRY(jit_range) by_use;
};

/* Replaces whatever it overlaps. In a full pool, the range unused for longest makes room. */
void jit_ranges_add(struct jit_ranges *ranges, uint64_t start, uint64_t end, uint64_t entry);
struct jit_range *jit_ranges_find(struct jit_ranges *ranges, uint64_t address);
void jit_ranges_clear(struct jit_ranges *ranges);
