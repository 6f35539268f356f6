/* What the files of this folder share. */
#pragma once

#include "runtimes/dotnet/layout.h"
#include "runtimes/runtime.h"
#include "runtimes/site_cache.h"

#define KNOWN_SECTIONS 32

/* A RangeSection: a heap of the JIT's code, a ReadyToRun image, or neither. */
struct code_section {
    uint64_t begin, end;
    bool is_collectible;
    uint64_t map_base, nibble_map; /* of a heap */
    uint64_t functions, function_count, entry_points, debug_info, thunks,
        thunks_end; /* of an image */
};

struct dotnet_shared {
    size_t process_count;
    uint64_t last_serial;
    size_t pdb_bytes;
    struct site_cache *sites; /* only while a process is attached */
};

/* One process. */
struct dotnet {
    struct dotnet_shared *shared;
    struct runtime_process *process;
    const struct clr_layout *layout;
    uint64_t serial;
    uint64_t code_ranges; /* the variable that leads to all sections */
    unsigned minor;
    size_t sections_read;
    struct code_section sections[KNOWN_SECTIONS];
    ARRAY(struct assembly *) assemblies;
};
