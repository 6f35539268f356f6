/* Which of a process's pages are resident: Documentation/admin-guide/mm/pagemap.rst. */
#pragma once

#include <unistd.h>

#include "compat/base.h"

/* A block is aligned, and with 4 KiB pages is what one huge page covers. */
#define BLOCK_PAGES 512

struct page_set {
    uint64_t words[BLOCK_PAGES / 64];
};

struct residency {
    struct page_set pages; /* without those that only share the kernel's page of zeros */
    bool is_huge;
};

static inline uint64_t pagemap_block_size(void)
{
    return (uint64_t)getpagesize() * BLOCK_PAGES;
}

static inline bool page_set_has(const struct page_set *set, unsigned page)
{
    return set->words[page / 64] >> page % 64 & 1;
}

static inline void page_set_put(struct page_set *set, unsigned page, bool is_in)
{
    uint64_t bit = UINT64_C(1) << page % 64;
    set->words[page / 64] = is_in ? set->words[page / 64] | bit : set->words[page / 64] & ~bit;
}

/* `fd` is that of /proc/PID/pagemap. Huge pages and zeros are told only from Linux 6.7, before 4.0,
 * or to CAP_SYS_ADMIN. */
void pagemap_read_block(int fd, uint64_t address, struct residency *block);
/* Whether the address space is still there, and so was for all reads until now. */
bool pagemap_is_live(int fd);
