#include "compat/pagemap.h"

#include <sys/ioctl.h>

#define PM_PRESENT (UINT64_C(1) << 63)
#define PM_PFRAME_MASK ((UINT64_C(1) << 55) - 1)

/* From Linux 6.7's <linux/fs.h>. */
struct page_region {
    uint64_t start, end, categories;
};

struct pm_scan_arg {
    uint64_t size, flags, start, end, walk_end, vec, vec_len, max_pages;
    uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
};

#define PAGEMAP_SCAN _IOWR('f', 16, struct pm_scan_arg)

enum {
    PAGE_IS_PRESENT = 1 << 3,
    PAGE_IS_PFNZERO = 1 << 5,
    PAGE_IS_HUGE = 1 << 6,
};

static bool scan(int fd, uint64_t address, struct residency *block)
{
    struct page_region regions[BLOCK_PAGES];
    struct pm_scan_arg request = {.size = sizeof request,
                                  .start = address,
                                  .end = address + pagemap_block_size(),
                                  .vec = (uintptr_t)regions,
                                  .vec_len = COUNT_OF(regions),
                                  .category_inverted = PAGE_IS_PFNZERO,
                                  .category_mask = PAGE_IS_PRESENT | PAGE_IS_PFNZERO,
                                  .return_mask = PAGE_IS_HUGE};
    int count = ioctl(fd, PAGEMAP_SCAN, &request);
    uint64_t page_size = (uint64_t)getpagesize();
    for (const struct page_region *region = regions; region < regions + MAX(count, 0); region++) {
        for (uint64_t at = region->start; at < region->end; at += page_size)
            page_set_put(&block->pages, (unsigned)((at - address) / page_size), true);
        block->is_huge = region->categories & PAGE_IS_HUGE;
    }
    return count >= 0;
}

static uint64_t frame_of(uint64_t entry)
{
    return entry & PM_PRESENT ? entry & PM_PFRAME_MASK : 0;
}

/* A huge page is a row of frames. Neighbours with one frame between them share the zeros. */
static void read_entries(int fd, uint64_t address, struct residency *block)
{
    uint64_t entries[BLOCK_PAGES] = {0};
    off_t offset = (off_t)(address / (uint64_t)getpagesize() * sizeof *entries);
    if (pread(fd, entries, sizeof entries, offset) <= 0)
        return;
    uint64_t first = frame_of(entries[0]);
    block->is_huge = first && first % BLOCK_PAGES == 0;
    for (unsigned page = 0; page < BLOCK_PAGES; page++) {
        uint64_t frame = frame_of(entries[page]);
        bool is_shared = frame && frame == frame_of(entries[page ^ 1]);
        page_set_put(&block->pages, page, entries[page] & PM_PRESENT && !is_shared);
        block->is_huge &= frame == first + page;
    }
}

void pagemap_read_block(int fd, uint64_t address, struct residency *block)
{
    *block = (struct residency){.is_huge = false};
    if (!scan(fd, address, block))
        read_entries(fd, address, block);
}

bool pagemap_is_live(int fd)
{
    uint64_t entry;
    return pread(fd, &entry, sizeof entry, 0) == sizeof entry;
}
