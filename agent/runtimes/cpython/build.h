/* What one CPython binary is, told from what even a stripped one exports. */
#pragma once

#include "agent/runtimes/cpython/layout.h"
#include "agent/runtimes/runtime.h"

struct code_span {
    uint64_t start, end; /* the file's addresses */
};

struct cpython_build {
    const struct cpython_layout *layout;
    /* The function that runs bytecode, and the part that the compiler moved out as rarely used. */
    struct code_span evaluator, cold_evaluator;
};

enum attach_result cpython_identify(const struct host_process *host,
                                    const struct runtime_file *file, struct cpython_build *build,
                                    struct error *error);

static inline bool cpython_is_evaluator(const struct cpython_build *build, uint64_t address)
{
    return (address >= build->evaluator.start && address < build->evaluator.end) ||
           (address >= build->cold_evaluator.start && address < build->cold_evaluator.end);
}
