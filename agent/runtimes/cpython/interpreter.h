/* One CPython process. Private to this folder. */
#pragma once

#include "agent/runtimes/cpython/build.h"

#define REMEMBERED_THREADS 256

struct interpreter {
    struct host_process *host;
    const struct cpython_layout *layout;
    struct cpython_build build;
    uint64_t bias;      /* of the file that holds the evaluator */
    uint64_t serial;    /* no other has had it */
    uint64_t code_type; /* 0 until one code object has been seen */
    uint32_t doubts;    /* samples that their thread state did not fully explain */
    /* Where each thread's PyThreadState was last found, by its tid's remainder. */
    uint64_t thread_states[REMEMBERED_THREADS];
};

static inline uint64_t word_at(const uint8_t *bytes, size_t offset)
{
    uint64_t value;
    memcpy(&value, bytes + offset, sizeof value);
    return value;
}

static inline int32_t int_at(const uint8_t *bytes, size_t offset)
{
    int32_t value;
    memcpy(&value, bytes + offset, sizeof value);
    return value;
}

/* Whether a word could be the address of a structure. */
static inline bool is_pointer(uint64_t word)
{
    return word >= 64 * KIB && word >> 56 == 0 && word % sizeof word == 0;
}
