/* What one CPython binary is, even if it is stripped. */
#pragma once

#include "runtimes/cpython/layout.h"
#include "runtimes/evaluator.h"
#include "runtimes/runtime.h"

#define REMEMBERED_BUILDS 16

struct cpython_build {
    uint32_t image_id;
    struct cpython_layout layout;
    struct evaluator_code evaluator;
};

/* A host may start many short scripts a second, nearly all with the same few binaries. */
struct known_builds {
    struct cpython_build by_image_id[REMEMBERED_BUILDS];
};

enum attach_result cpython_identify(struct known_builds *known,
                                    const struct runtime_process *process,
                                    const struct runtime_file *file, struct cpython_build *build,
                                    struct error *error);
