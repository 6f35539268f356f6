/* A thread's Python frames, as they are now. */
#pragma once

#include "runtimes/cpython/code.h"

#define MAX_PYTHON_FRAMES 2048

struct python_frame {
    uint64_t address, code_address, globals;
    uint64_t position; /* in the layout's form */
    uint32_t tlbc_index;
    bool is_shim;
};

/* The frames that one call of the evaluator runs: since 3.11, there may be many. */
struct python_group {
    uint32_t first, count;
};

/* Holds stack bytes: since 3.12, some frames lie on the native stack. */
struct python_stack {
    size_t frame_count, group_count;
    uint64_t c_frame; /* in 3.11 and 3.12 */
    struct remote_cache cache;
    struct python_frame frames[MAX_PYTHON_FRAMES]; /* innermost first, as are the groups */
    struct python_group groups[MAX_PYTHON_FRAMES];
};

bool python_is_thread_state(const struct python *python, uint64_t address);
/* False if it has no sound chain of frames. */
bool python_stack_read(const struct python *python, uint64_t thread_state,
                       struct python_stack *stack);

/* In bytes from the start of its bytecode. */
uint64_t python_frame_offset(const struct python *python, const struct python_frame *frame,
                             struct python_code *code);
