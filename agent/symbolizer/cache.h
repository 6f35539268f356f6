/* Where name tables and downloaded debug files are kept. A file's access time is when it was last
 * used, and the oldest go first. Its modification time is when it was last stale. */
#pragma once

#include "symbolize/table_builder.h"

#define CACHE_NAME_SIZE 224

struct cache {
    int folder_fd; /* -1 without a state directory */
    /* Takes the tables that the folder cannot, for the length of one profile. */
    int overflow_fd;
    int64_t allowance; /* bytes that this process may still store */
};

/* A zeroed one is closed. */
struct cached_table {
    struct name_table table;
    void *map;
    size_t map_size;
    bool is_stale; /* once in some minutes, so that it is checked again */
};

#define AUTO_CACHED_TABLE __attribute__((cleanup(cached_table_close)))

enum cache_result {
    CACHE_ABSENT,
    CACHE_DAMAGED,
    CACHE_FOUND
};

enum cache_result cache_load(const struct cache *cache, const char *name,
                             struct cached_table *loaded);
void cached_table_close(struct cached_table *loaded);
/* Replaces any table of that name. Children may call it, one at a time. */
bool cache_store(struct cache *cache, const char *name, struct table_builder *builder);
void cache_remove(const struct cache *cache, const char *name);
/* Opens a regular file for reading. */
int cache_open_file(const struct cache *cache, const char *name);
void cache_trim(const struct cache *cache, int64_t most_bytes);
