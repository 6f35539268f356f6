/* The stretches of generated code that one file has announced, each as its newest entry has it. */
#pragma once

#include <sys/queue.h>

#include "compat/base.h"

/* A zeroed one is empty. It must stay in place while it holds anything. */
struct jit_ranges {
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

/* Replaces whatever it overlaps. One bound holds for all files together, and the ranges that have
 * gone unused for longest make room. */
void jit_ranges_add(struct jit_ranges *ranges, uint64_t start, uint64_t end, uint64_t entry);
struct jit_range *jit_ranges_find(struct jit_ranges *ranges, uint64_t address);
void jit_ranges_clear(struct jit_ranges *ranges);
