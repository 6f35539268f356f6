/* What we hold for V8. */
#pragma once

#include "runtimes/site_cache.h"
#include "runtimes/v8/layout.h"

#define KNOWN_MAPS 64
#define V8_SCRATCH_SIZE (128 * KIB)

/* Where the lines of one script begin. */
struct script_lines {
    uint64_t key;
    ARRAY(uint32_t) starts;
};

/* What all processes share. */
struct v8_shared {
    size_t process_count;
    uint64_t last_serial;
    ARRAY(struct script_lines) scripts;
    struct index script_index;
    size_t line_count;
    /* There only while a process is attached, and no forked child gets it. */
    struct v8_memory {
        struct site_cache sites;
        uint8_t scratch[V8_SCRATCH_SIZE];
    } * memory;
};

/* One process. */
struct v8 {
    struct v8_shared *shared;
    const struct runtime_process *process;
    struct v8_layout layout;
    uint64_t serial, bias;
    uint64_t builtins, builtins_end; /* ELF addresses; 0 until a sample has been there */
    uint64_t code_map;               /* of what holds instructions; 0 until one has been seen */
    struct {
        uint64_t map;
        uint16_t type;
    } maps[KNOWN_MAPS];
};
