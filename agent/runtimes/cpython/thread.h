/* A thread's Python frames, as they are now. */
#pragma once

#include "agent/runtimes/cpython/code.h"

#define MAX_PYTHON_FRAMES 2048

struct python_frame {
    uint64_t address, code_address;
    uint64_t position; /* in the layout's form */
    bool is_shim;
};

/* The frames that one call of the evaluator runs: since 3.11, there may be many. */
struct python_run {
    uint32_t first, count;
};

/* Both innermost first. */
struct python_stack {
    size_t frame_count, run_count;
    struct python_frame frames[MAX_PYTHON_FRAMES];
    struct python_run runs[MAX_PYTHON_FRAMES];
};

bool python_is_thread_state(const struct interpreter *interpreter, uint64_t address);
/* False if it has no sound chain of frames. */
bool python_stack_read(const struct interpreter *interpreter, uint64_t thread_state,
                       struct python_stack *stack);

/* In bytes from the start of its bytecode. */
uint64_t python_frame_offset(const struct interpreter *interpreter,
                             const struct python_frame *frame, const struct python_code *code);
