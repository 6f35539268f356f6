#include "symbolize/memory_cap.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "compat/file.h"

/* The rest is for mapped pages and for oldflame's other processes. */
#define HEAP_SHARE(cap) ((cap) / 8 * 5)
#define MAPPED_SHARE(cap) ((cap) / 8)
#define MAX_WATCHED 8

static struct {
    size_t cap, read;
    struct {
        void *map;
        size_t size;
    } watched[MAX_WATCHED];
} process;

/* Old kernels enforce no limit on the heap alone, so the limit is on address space. */
static void limit_address_space(rlim_t size)
{
#ifdef SANITIZED
    (void)size;
#else
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = MIN(size, limit.rlim_max);
    setrlimit(RLIMIT_AS, &limit);
#endif
}

static void move_limit(int64_t by)
{
    struct rlimit limit;
    if (process.cap && getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        limit_address_space(limit.rlim_cur + (rlim_t)by);
}

void memory_cap_set(size_t cap)
{
    process.cap = cap;
    long inherited = read_number("/proc/self/statm", 0) * sysconf(_SC_PAGESIZE);
    limit_address_space((rlim_t)inherited + HEAP_SHARE(cap));
}

void memory_cap_exempt(size_t size)
{
    move_limit((int64_t)size);
}

void memory_cap_watch(void *map, size_t size)
{
    for (size_t i = 0; process.cap && i < MAX_WATCHED; i++) {
        if (!process.watched[i].map) {
            process.watched[i].map = map;
            process.watched[i].size = size;
            return;
        }
    }
}

void memory_cap_forget(void *map, size_t size)
{
    move_limit(-(int64_t)size);
    for (size_t i = 0; i < MAX_WATCHED; i++)
        if (process.watched[i].map == map)
            process.watched[i].map = NULL;
}

void memory_cap_note_read(size_t size)
{
    size_t allowed = MAPPED_SHARE(process.cap);
    if ((process.read += size) <= allowed)
        return;
    process.read = 0;
    for (size_t i = 0; i < MAX_WATCHED; i++)
        if (process.watched[i].map && process.watched[i].size > allowed / 2)
            madvise(process.watched[i].map, process.watched[i].size, MADV_DONTNEED);
}
