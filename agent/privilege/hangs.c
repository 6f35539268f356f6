#include "agent/privilege/hangs.h"

#include <string.h>

#include "compat/clock.h"
#include "compat/hash.h"
#include "compat/log.h"

#define FIRST_PAUSE (30 * NS_PER_SECOND)
#define LONGEST_PAUSE (3600 * NS_PER_SECOND)
#define PAUSE_FACTOR 4

struct file_id file_id_of(uint64_t device, uint64_t inode, const char *path)
{
    return (struct file_id){device, inode ? inode : hash_bytes(path, strlen(path)) | 1};
}

static bool is_same(struct file_id a, struct file_id b)
{
    return a.device == b.device && a.number == b.number;
}

static struct hang *find_or_evict(struct hangs *hangs, struct file_id file)
{
    struct hang *oldest = hangs->recent;
    for (struct hang *hang = hangs->recent; hang < hangs->recent + MAX_HANGS; hang++) {
        if (is_same(hang->file, file))
            return hang;
        if (hang->until < oldest->until)
            oldest = hang;
    }
    *oldest = (struct hang){file};
    return oldest;
}

void hangs_add(struct hangs *hangs, struct file_id file)
{
    if (!hangs || !file.number)
        return;
    struct hang *hang = find_or_evict(hangs, file);
    int64_t now = monotonic_ns();
    if (now < hang->until)
        return;
    /* A worker may have written anything here. */
    int64_t last = hang->until > now - LONGEST_PAUSE ? MAX(hang->pause, 0) : 0;
    int64_t pause = MAX(MIN(last, LONGEST_PAUSE / PAUSE_FACTOR) * PAUSE_FACTOR, FIRST_PAUSE);
    *hang = (struct hang){file, now + pause, pause};
}

bool hangs_forbid(struct hangs *hangs, struct file_id file, const char *path)
{
    unsigned neighbours = 0;
    for (size_t i = 0; hangs && i < MAX_HANGS; i++) {
        struct hang *hang = &hangs->recent[i];
        if (!hang->until || hang->file.device != file.device || hang->until <= monotonic_ns())
            continue;
        if (hang->file.number != file.number) {
            neighbours += file.device != 0;
            continue;
        }
        if (!hang->is_told)
            log_warning("leaving %s alone for %d s; check for a file system that hangs", path,
                        (int)(hang->pause / NS_PER_SECOND));
        hang->is_told = true;
        return true;
    }
    return neighbours >= 2;
}
