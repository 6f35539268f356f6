/* Named frames by the addresses in a process that they were read from.
 *
 * Reading a name takes several system calls, and the memory that it came from may be used again for
 * another. So a site is read afresh for each sample at first, and less often the longer it has
 * stayed the same. */
#pragma once

#include "compat/clock.h"
#include "runtimes/process.h"

#define CACHED_SITES 4096

struct cached_site {
    uint64_t key;
    struct frame frame;
    uint64_t data[4];  /* the runtime's own */
    bool is_fleeting;  /* its memory is known to be short-lived */
    bool is_permanent; /* or never to be freed */
    int64_t read_at, checked_at;
};

/* A zeroed one is ready. All of a runtime's processes share it. */
struct site_cache {
    struct cached_site sites[CACHED_SITES];
};

/* `serial` tells the process from any other that there has been. */
static inline uint64_t site_key(const struct runtime_process *process, uint64_t serial,
                                uint64_t code, uint64_t position)
{
    return hash_mix(hash_mix(hash_pair(serial, process->names->generation), code), position);
}

static inline bool is_trusted_by_age(int64_t read_at, int64_t checked_at, int64_t now)
{
    return now - checked_at <= MIN((checked_at - read_at) / 16, NS_PER_SECOND);
}

/* NULL if it must be read. */
const struct cached_site *site_cache_find(const struct site_cache *cache, uint64_t key,
                                          int64_t now);
void site_cache_put(struct site_cache *cache, struct cached_site site, int64_t now);
