/* A program, a library or the kernel whose addresses are being named, and the cached tables that
 * name them:
 *
 *     KEY           its symbols
 *     KEY.parts     for each address, which part has its details (file, line, inlined calls)
 *     KEY.N         the details of part N
 *
 * KEY has the file's owner in it, and unless the owner vouches for the file, its inode too.
 * Capped child processes make the tables; the closer only reads them. */
#pragma once

#include "agent/symbolizer/cache.h"
#include "agent/symbolizer/symbolizer.h"
#include "symbolize/program.h"

struct symbolizer {
    const struct symbolizer_settings *settings;
    const struct state *state;
    struct outbox *outbox;
    struct cache cache;
    struct invoker invoker;
    int wanted_fd; /* a folder with an empty file for each build id to download, or -1 */
    int64_t opened_at;
    int64_t misses_count_from; /* what servers lacked before this Unix time is asked for again */
    bool has_grown;            /* this process's children have added to the cache */
    bool is_early; /* the target still competes for the CPU, and the files get another turn */
    ARRAY(uint32_t) to_read_ahead; /* mappings of the last profile */
};

enum table_flag {
    TABLE_FAILED = 1 << 0, /* an empty table that records a failure to make it */
    TABLE_HAS_DETAILS = 1 << 1,
    TABLE_HAS_DWARF = 1 << 2, /* so no better debug file can turn up */
    TABLE_LACKS_ALTERNATE = 1 << 3,
};

/* A table is known by the number of its part, or by one of these. */
#define TABLE_SYMBOLS UINT32_MAX
#define TABLE_PARTS (UINT32_MAX - 1)

struct wanted_address {
    uint64_t elf_address;
    uint32_t location;
    uint32_t part; /* TABLE_SYMBOLS if it has no details, or while that is unknown */
};

struct binary {
    struct symbolizer *symbolizer;
    const struct symbolizer_files *files;
    uint32_t mapping;
    const char *path, *build_id;
    struct debug_places places;

    bool is_kernel, is_gone, is_prelinked;
    struct {
        char build_id[BUILD_ID_TEXT_SIZE], release[80];
    } kernel;                  /* which profiles do not say, so that no server is asked for it */
    struct file_origin origin; /* if it is unknown, as of a file of the invoker's */
    char key[CACHE_NAME_SIZE - sizeof ".4294967295"]; /* "" if nothing can name it */
    /* Tells apart files that share a build id, or boots of the kernel. */
    uint64_t identity;
    /* Ties parts to the table of symbols that they were made with. */
    uint64_t generation;

    ARRAY(struct wanted_address) wanted; /* not yet named */
    ARRAY(uint32_t) missing;             /* tables, in the order in which to make them */
    bool is_checked;                     /* the cached symbols are known to be up to date */
    bool has_details, has_stepped_down;
    uint32_t part_count, parts_used; /* in all, and by this profile */
};

/* An id becomes part of paths and URLs, and a profile from elsewhere may hold anything. */
bool is_build_id(const char *text);

/* The binary must then stay where it is. */
void binary_init(struct binary *binary, struct symbolizer *symbolizer,
                 const struct symbolizer_files *files, uint32_t mapping, const char *path,
                 const char *build_id);
void binary_init_from(struct binary *binary, struct symbolizer *symbolizer,
                      const struct symbolizer_files *files, const struct profile *profile,
                      uint32_t mapping);
void binary_free(struct binary *binary);
/* Sets `origin` and `is_gone`. Returns the file's descriptor, or -1. */
int binary_open_file(struct binary *binary);
/* Looks at the file, to set the key, the identity and the flags. */
void binary_identify(struct binary *binary);
/* Moves to a key of this file's own, when another of its owner and build id has the shared one. */
void binary_use_specific_key(struct binary *binary);
void binary_table_name(const struct binary *binary, uint32_t table, char name[CACHE_NAME_SIZE]);
/* Whether it may stand for its build id on a server, which shows its names to everyone. */
bool binary_may_be_uploaded(const struct binary *binary);
/* Only the file that was identified. */
void binary_open_program(struct binary *binary, struct program *program);
