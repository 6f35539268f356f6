#include "agent/sampler/growth.h"

#include "agent/capture/event_kinds.h"
#include "compat/clock.h"

/* 128 GiB of addresses. */
#define MAX_BLOCKS (1 << 16)
/* A fault's record comes before its page, so one check may be too early. */
#define IDLE_CHECKS_TO_FORGET 2

static void free_block(struct page_block *block)
{
    ARRAY_FREE(block->stacks);
    free(block);
}

void growth_free(struct growth *growth)
{
    ARRAY_EACH (block, growth->blocks)
        free_block(*block);
    ARRAY_EACH (grower, growth->growers)
        free(*grower);
    ARRAY_FREE(growth->blocks);
    ARRAY_FREE(growth->growers);
    index_free(&growth->block_index);
    index_free(&growth->grower_index);
    *growth = (struct growth){.last = NULL};
}

static bool is_present(const struct grower *grower, pid_t pid)
{
    return grower->pid == pid && !grower->ended_at && !grower->is_void;
}

struct grower *growth_find(const struct growth *growth, pid_t pid)
{
    INDEX_EACH_MATCH (match, &growth->grower_index, hash_mix(0, (uint64_t)pid))
        if (is_present(growth->growers.items[match.id], pid))
            return growth->growers.items[match.id];
    return NULL;
}

static void add_grower(struct growth *growth, struct grower *grower)
{
    index_insert(&growth->grower_index, hash_mix(0, (uint64_t)grower->pid),
                 (uint32_t)growth->growers.count);
    ARRAY_PUSH(growth->growers, grower);
}

static void add_block(struct growth *growth, struct page_block *block)
{
    index_insert(&growth->block_index, hash_pair((uintptr_t)block->grower, block->address),
                 (uint32_t)growth->blocks.count);
    ARRAY_PUSH(growth->blocks, block);
}

static struct page_block *get_block(struct growth *growth, pid_t pid, uint64_t address)
{
    struct grower *grower = growth_find(growth, pid);
    INDEX_EACH_MATCH (match, &growth->block_index, hash_pair((uintptr_t)grower, address)) {
        struct page_block *block = growth->blocks.items[match.id];
        if (block->grower == grower && block->address == address)
            return block;
    }
    if (growth->blocks.count == MAX_BLOCKS)
        return NULL;
    if (!grower) {
        grower = NEW(struct grower);
        grower->pid = pid;
        add_grower(growth, grower);
    }
    struct page_block *block = NEW(struct page_block);
    *block = (struct page_block){grower, address};
    add_block(growth, block);
    return block;
}

struct page_block *growth_block(struct growth *growth, pid_t pid, pid_t tid, uint64_t address)
{
    address &= ~(pagemap_block_size() - 1);
    struct page_block *block = growth->last;
    if (!block || block->address != address || !is_present(block->grower, pid))
        block = growth->last = get_block(growth, pid, address);
    if (block)
        block->tid = block->grower->tid = tid;
    return block;
}

/* Unless it is of the fault at `time`. */
static void drop_stack(struct page_block *block, unsigned page, uint64_t time)
{
    ARRAY_EACH (stacked, block->stacks) {
        if (stacked->page == page && time - stacked->time >= SAME_FAULT_NS) {
            *stacked = block->stacks.items[--block->stacks.count];
            page_set_put(&block->stacked, page, false);
            return;
        }
    }
}

void block_touch(struct page_block *block, unsigned page, uint64_t time)
{
    if (page_set_has(&block->stacked, page))
        drop_stack(block, page, time);
    /* A huge page that faults has been freed, whichever part of it had the stack. */
    for (size_t i = block->stacks.count; block->residency.is_huge && i-- > 0;)
        drop_stack(block, block->stacks.items[i].page, time);
    if (block->residency.is_huge)
        block->residency = (struct residency){.is_huge = false};
    page_set_put(&block->touched, page, true);
    page_set_put(&block->residency.pages, page, false);
    block->is_checked = false;
    block->idle_checks = 0;
}

void block_add_stack(struct page_block *block, unsigned page, uint64_t time, struct stack_key stack)
{
    if (page_set_has(&block->stacked, page))
        drop_stack(block, page, time + SAME_FAULT_NS);
    page_set_put(&block->stacked, page, true);
    ARRAY_PUSH(block->stacks, (struct stacked_page){stack, time, (uint16_t)page});
}

static struct page_set grown_pages(const struct page_block *block)
{
    struct page_set grown = block->residency.pages;
    uint64_t any_touched = 0;
    for (size_t i = 0; i < COUNT_OF(grown.words); i++)
        any_touched |= block->touched.words[i];
    for (size_t i = 0; i < COUNT_OF(grown.words) && !(block->residency.is_huge && any_touched); i++)
        grown.words[i] &= block->touched.words[i];
    return grown;
}

static unsigned count_pages(struct page_set set)
{
    unsigned count = 0;
    for (size_t i = 0; i < COUNT_OF(set.words); i++)
        count += (unsigned)__builtin_popcountll(set.words[i]);
    return count;
}

static int by_address(const void *first, const void *second)
{
    const struct page_block *a = *(struct page_block *const *)first;
    const struct page_block *b = *(struct page_block *const *)second;
    return a->grower != b->grower ? COMPARE((uintptr_t)a->grower, (uintptr_t)b->grower)
                                  : COMPARE(a->address, b->address);
}

static void check_row(struct access *access, struct page_block **row, size_t count)
{
    struct grower *grower = row[0]->grower;
    struct residency found[MAX_BLOCKS_AT_ONCE];
    if (grower->ended_at)
        return;
    /* The main thread may have ended before the others. */
    if (!access_residency(access, grower->pid, row[0]->address, count, found) &&
        !access_residency(access, grower->tid, row[0]->address, count, found)) {
        grower->ended_at = monotonic_ns();
        return;
    }
    for (size_t i = 0; i < count; i++) {
        row[i]->residency = found[i];
        row[i]->is_checked = true;
        row[i]->idle_checks = count_pages(grown_pages(row[i]))
                                  ? 0
                                  : MIN(row[i]->idle_checks + 1, IDLE_CHECKS_TO_FORGET);
    }
}

void growth_check(struct growth *growth, struct access *access, size_t most_touched,
                  size_t most_others)
{
    ARRAY(struct page_block *) chosen = {0};
    size_t first = growth->next_to_check;
    for (size_t i = 0; i < growth->blocks.count; i++) {
        struct page_block *block = growth->blocks.items[(first + i) % growth->blocks.count];
        size_t *room = block->is_checked ? &most_others : &most_touched;
        if (!*room || block->grower->ended_at || block->grower->is_void)
            continue;
        --*room;
        growth->next_to_check = block->is_checked ? first + i + 1 : growth->next_to_check;
        ARRAY_PUSH(chosen, block);
    }
    ARRAY_SORT(chosen, by_address);
    for (size_t at = 0, count; at < chosen.count; at += count) {
        struct page_block **row = &chosen.items[at];
        for (count = 1; at + count < chosen.count && count < MAX_BLOCKS_AT_ONCE; count++)
            if (row[count]->grower != row[0]->grower ||
                row[count]->address != row[0]->address + count * pagemap_block_size())
                break;
        check_row(access, row, count);
    }
    ARRAY_FREE(chosen);
}

void growth_sweep(struct growth *growth)
{
    struct growth old = *growth;
    *growth = (struct growth){.next_to_check = old.next_to_check};
    ARRAY_EACH (block, old.blocks) {
        if ((*block)->grower->is_void || (*block)->idle_checks == IDLE_CHECKS_TO_FORGET)
            free_block(*block);
        else
            add_block(growth, *block);
    }
    ARRAY_EACH (grower, old.growers) {
        if ((*grower)->is_void)
            free(*grower);
        else
            add_grower(growth, *grower);
    }
    old.blocks.count = old.growers.count = 0;
    growth_free(&old);
}

static int by_page(const void *a, const void *b)
{
    return COMPARE(((const struct stacked_page *)a)->page, ((const struct stacked_page *)b)->page);
}

/* A page that was freed says nothing of its neighbours. */
static void keep_resident_stacks(struct page_block *block)
{
    struct page_set grown = grown_pages(block);
    size_t kept = 0;
    ARRAY_EACH (stacked, block->stacks)
        if (page_set_has(&grown, stacked->page))
            block->stacks.items[kept++] = *stacked;
    block->stacks.count = kept;
    ARRAY_SORT(block->stacks, by_page);
}

static int by_thread(const void *first, const void *second)
{
    const struct page_block *a = *(struct page_block *const *)first;
    const struct page_block *b = *(struct page_block *const *)second;
    return a->grower == b->grower && a->tid != b->tid ? COMPARE(a->tid, b->tid)
                                                      : by_address(first, second);
}

static void count_own(const struct page_block *block, struct window *window)
{
    struct page_set grown = grown_pages(block);
    unsigned page = 0;
    ARRAY_EACH (stacked, block->stacks) {
        bool is_last = stacked + 1 == block->stacks.items + block->stacks.count;
        unsigned end = is_last ? BLOCK_PAGES : (stacked->page + stacked[1].page) / 2U + 1;
        uint64_t pages = 0;
        for (; page < end; page++)
            pages += page_set_has(&grown, page);
        window_add(window, stacked->stack, 1, pages * (uint64_t)getpagesize());
    }
}

static bool is_kin(const struct page_block *block, const struct page_block *other)
{
    return other && other->grower == block->grower && other->tid == block->tid;
}

/* `below` and `above` are the nearest blocks with stacks, or NULL. */
static struct stack_key borrow(const struct page_block *block, const struct page_block *below,
                               const struct page_block *above, struct window *window)
{
    below = is_kin(block, below) ? below : NULL;
    above = is_kin(block, above) ? above : NULL;
    struct stack_key stack;
    if (below && (!above || block->address - below->address <= above->address - block->address))
        stack = below->stacks.items[below->stacks.count - 1].stack;
    else if (above)
        stack = above->stacks.items[0].stack;
    else
        return (struct stack_key){window_marker(window, FILE_TRUNCATED), block->label_set,
                                  STACK_TRUNCATED};
    stack.completeness = completeness_if_borrowed(stack.completeness);
    return stack;
}

uint64_t growth_count(struct growth *growth, struct window *window, uint8_t event)
{
    growth_sweep(growth);
    ARRAY_EACH (block, growth->blocks)
        keep_resident_stacks(*block);
    ARRAY_SORT(growth->blocks, by_thread);
    struct page_block **blocks = growth->blocks.items;
    const struct page_block *below = NULL;
    uint64_t samples = 0;
    for (size_t i = 0, next = 0; i < growth->blocks.count; i++) {
        uint64_t bytes = count_pages(grown_pages(blocks[i])) * (uint64_t)getpagesize();
        if (blocks[i]->stacks.count) {
            count_own(blocks[i], window);
            samples += blocks[i]->stacks.count;
            below = blocks[i];
        } else if (bytes) {
            while (next < growth->blocks.count && (next < i || !blocks[next]->stacks.count))
                next++;
            struct stack_key stack =
                borrow(blocks[i], below, next < growth->blocks.count ? blocks[next] : NULL, window);
            stack.event = event;
            stack.second = blocks[i]->second;
            window_add(window, stack, 0, bytes);
        }
    }
    return samples;
}
