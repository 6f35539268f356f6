/* Finds the separate files that hold a program's symbols and DWARF. */
#pragma once

#include "symbolize/elf_file.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

/* Where to look. Each call returns a descriptor or -1. */
struct debug_places {
    void *context;
    int (*open_near)(void *context, const char *path); /* in the program's own root */
    int (*open_host)(void *context, const char *path);
    int (*open_downloaded)(void *context, const char *build_id);
    const char *const *folders; /* on the host, besides the system's */
    size_t folder_count;
};

/* What a debug file is known by. Text that is missing is "". */
struct debug_query {
    const char *path; /* of the program */
    const char *build_id;
    const char *link; /* the name in .gnu_debuglink */
    uint32_t link_crc;
    const char *kernel_release; /* NULL for any file but the running kernel */
};

/* `file` may be closed. The result points into the arguments. */
struct debug_query debug_query_for(const struct elf_file *file, const char *path,
                                   const char *build_id);

/* Takes the first file with DWARF, else the first with a symbol table, whose build id matches; or
 * whose CRC does, for a program without one. The result is not mapped. */
bool debug_file_find(const struct debug_places *places, const struct debug_query *query,
                     struct elf_file *found);
/* Changes when a file appears, changes or goes in any of the places; 0 if all are empty. It reads
 * no file's contents. */
uint64_t debug_file_fingerprint(const struct debug_places *places, const struct debug_query *query);

/* The build id of the file that dwz moved shared DWARF to. False if there is none. */
bool debug_file_alternate_id(const struct elf_file *debug, char id[BUILD_ID_TEXT_SIZE]);
bool debug_file_find_alternate(const struct debug_places *places, const char *program_path,
                               const struct elf_file *debug, struct elf_file *found);

/* The caller frees it. With `name` absolute, that is the result. */
char *path_beside(const char *path, const char *name);
