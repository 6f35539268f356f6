/* Where a build of V8 keeps things, mostly from the v8dbg_ symbols that Node.js exports for
 * debuggers: see tools/gen-postmortem-metadata.py. Such paths in this folder are below V8's own
 * folder. Node.js does not compress pointers. */
#pragma once

#include "runtimes/runtime.h"

/* The same in every version that we know. */
enum {
    V8_MAP_INSTANCE_TYPE = 12,
    V8_ARRAY_LENGTH = 8,
    V8_ARRAY_DATA = 16,
    V8_STRING_LENGTH = 12,
    V8_STRING_DATA = 16,
    V8_EXTERNAL_STRING_DATA = 24,
    V8_SCRIPT_SOURCE = 8,
    V8_SCRIPT_NAME = 16,
    V8_SCRIPT_LINE_OFFSET = 24,
    V8_SCRIPT_ID = 64,
    V8_SHARED_DATA = 8,
    V8_SCOPE_LOCAL_COUNT = 24,
    V8_STREAM_CODE = 8,
    V8_CODE_STREAM = 32,
    V8_CODE_START = 40,
    /* Below a frame's pointer. */
    V8_FRAME_TYPE = 8,
    V8_FRAME_FUNCTION = 16,
    V8_FRAME_BYTECODE = 32,
    V8_FRAME_OFFSET = 40,
};

struct v8_layout {
    int32_t major, minor;
    struct {
        int32_t first_nonstring, oddball, shared, script, scope, code, stream, bytecode;
    } type;
    int32_t function_shared, shared_name, shared_script, scope_first_variable;
    int32_t bytecode_data, bytecode_positions;
    int32_t code_header; /* before 11, where a Code object holds its own instructions */
    int32_t code_deoptimization, code_positions;
    int32_t inlined_functions, own_function,
        inlining_positions;                  /* indices in its deoptimization data */
    uint64_t bytecode_sizes, bytecode_count; /* an ELF address, or 0 if it is not exported */
};

enum attach_result v8_layout_read(const struct runtime_process *process,
                                  const struct runtime_file *file, struct v8_layout *layout,
                                  struct error *error);
