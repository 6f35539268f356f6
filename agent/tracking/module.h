/* One file that processes have mapped, as it was when we opened it. */
#pragma once

#include <sys/stat.h>

#include "agent/privilege/access.h"
#include "agent/privilege/file_origin.h"
#include "unwind/walk.h"

#define MAX_BUILD_ID_SIZE 64

/* A debug file in a container, which no path leads to once that has ended. */
struct held_file {
    char *path;
    int fd;
};

struct module {
    uint32_t number; /* what frames call it */
    char *path;
    char build_id[2 * MAX_BUILD_ID_SIZE + 1];
    char htlhash[33]; /* or "" */

    bool was_found; /* else we know only its path */
    struct file_origin origin;
    int fd; /* -1 if descriptors are short; the file stays mapped */
    Elf *elf, *debug_elf;
    struct image image;
    struct go_module *go; /* NULL until it is needed */
    bool is_usable;
    bool is_searched_for_runtimes;
    uint16_t runtimes; /* a runtime_set: those that may be in it */

    /* The way back to it, and to its debug file. */
    pid_t last_tid;
    struct mapped_file last_mapping;
    ARRAY(struct held_file) held;
    bool has_looked_near;
    bool is_noticed_for_naming, is_slow_to_name; /* see closer/early.h */

    uint32_t last_window;
    bool is_marked;
    struct modules *owner;
    uint64_t walk_ends[WALK_END_COUNT]; /* in this window */
};

/* Reads the headers of the file in module->fd. */
void module_load(struct module *module, uint32_t image_id);
void module_destroy(struct module *module);
/* Gives back the memory that parsing took. */
void module_rest(struct module *module);

struct file_id module_file_id(const struct module *module);
/* Whether this is the module's file, with the same contents. */
bool module_is_file(const struct module *module, int fd);
/* Whether this file has the very bytes that the module was loaded from. For small files. */
bool module_has_contents(const struct module *module, int fd);
/* A new descriptor of the same file with the same contents, or -1. */
int module_reopen(const struct module *module, struct access *access);
/* Opens a path as symbolizer_files.open_near does. */
int module_open_near(const struct module *module, struct access *access, const char *path);
/* Whether this address of ours lies in the module's mapped files. */
bool module_covers(const struct module *module, const void *address);
