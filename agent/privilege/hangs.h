/* Files that hung one of our processes, and that all of them leave alone for a while. */
#pragma once

#include "compat/base.h"

#define MAX_HANGS 32

struct file_id {
    uint64_t device, number; /* no file has the number 0 */
};

/* In memory that the supervisor shares with the workers, so that it outlives one that is killed.
 * Races can only cost another try. All functions take NULL for a table that stays empty. */
struct hangs {
    struct file_id in_hand; /* what the sampler is reading */
    struct hang {
        struct file_id file;
        int64_t until, pause; /* monotonic */
        uint32_t is_told;
    } recent[MAX_HANGS];
};

/* From what the kernel says of a mapping. Old kernels give only its path. */
struct file_id file_id_of(uint64_t device, uint64_t inode, const char *path);

/* The pause grows each time that the same file hangs. */
void hangs_add(struct hangs *hangs, struct file_id file);
/* Once two files of a file system have hung, that goes for all its files. */
bool hangs_forbid(struct hangs *hangs, struct file_id file, const char *path);

static inline void hangs_take_in_hand(struct hangs *hangs, struct file_id file)
{
    if (hangs)
        hangs->in_hand = file;
}

static inline void hangs_put_down(struct hangs *hangs)
{
    hangs_take_in_hand(hangs, (struct file_id){0});
}
