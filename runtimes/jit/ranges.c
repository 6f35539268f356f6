#include "runtimes/jit/ranges.h"

#include <assert.h>
#include <search.h>

#include "compat/memory.h"

/* About 100 bytes each. */
#define MAX_RANGES (1 << 18)

void jit_pool_init(struct jit_pool *pool)
{
    TAILQ_INIT(&pool->by_use);
    pool->count = 0;
}

/* Those in a tree never overlap, so a search finds one that overlaps its key. */
static int compare(const void *first, const void *second)
{
    const struct jit_range *a = first;
    const struct jit_range *b = second;
    return (a->start >= b->end) - (a->end <= b->start);
}

static struct jit_range *overlapping(struct jit_ranges *ranges, uint64_t start, uint64_t end)
{
    struct jit_range **node =
        tfind(&(struct jit_range){.start = start, .end = end}, &ranges->tree, compare);
    return node ? *node : NULL;
}

static void destroy(void *item)
{
    struct jit_range *range = item;
    struct jit_pool *pool = range->owner->pool;
    assert(pool->count > 0);
    TAILQ_REMOVE(&pool->by_use, range, by_use);
    pool->count--;
    free(range);
}

static void drop(struct jit_range *range)
{
    tdelete(range, &range->owner->tree, compare);
    destroy(range);
}

static void insert(struct jit_range value)
{
    struct jit_pool *pool = value.owner->pool;
    if (pool->count == MAX_RANGES)
        drop(TAILQ_FIRST(&pool->by_use));
    struct jit_range *range = NEW(struct jit_range);
    *range = value;
    TAILQ_INSERT_TAIL(&pool->by_use, range, by_use);
    pool->count++;
    if (!tsearch(range, &range->owner->tree, compare))
        out_of_memory();
}

void jit_ranges_add(struct jit_ranges *ranges, uint64_t start, uint64_t end, uint64_t entry)
{
    if (start >= end)
        return;
    for (struct jit_range *older; (older = overlapping(ranges, start, end));) {
        struct jit_range before = *older;
        struct jit_range after = *older;
        drop(older);
        before.end = start;
        after.start = end;
        if (before.start < before.end)
            insert(before);
        if (after.start < after.end)
            insert(after);
    }
    insert((struct jit_range){.start = start, .end = end, .entry = entry, .owner = ranges});
}

struct jit_range *jit_ranges_find(struct jit_ranges *ranges, uint64_t address)
{
    struct jit_range *range = overlapping(ranges, address, address + 1);
    if (range) {
        TAILQ_REMOVE(&ranges->pool->by_use, range, by_use);
        TAILQ_INSERT_TAIL(&ranges->pool->by_use, range, by_use);
    }
    return range;
}

void jit_ranges_clear(struct jit_ranges *ranges)
{
    tdestroy(ranges->tree, destroy);
    ranges->tree = NULL;
}
