/* Where each version of CPython keeps what we read, on 64-bit machines. The numbers are offsets,
 * and tests/e2e/programs/cpython_layout.c checks them against the version's own headers:
 * pystate.h, frameobject.h or internal/pycore_frame.h, code.h and unicodeobject.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No field that we read lies further into a thread's state, a frame or a code object. */
#define MAX_HEADER_SIZE 248
/* Of PyObject in builds with the GIL. Its last word is the type. */
#define USUAL_OBJECT_HEAD 16

/* How a frame shows that a call of the evaluator began with it. */
enum entry_mark {
    ENTRY_ALWAYS,  /* each frame has a call of its own */
    ENTRY_FLAGGED, /* by its is_entry */
    ENTRY_SHIM,    /* it is no function's frame, and its owner is OWNED_BY_C_STACK or higher */
};

#define OWNED_BY_C_STACK 3

enum position_form {
    POSITION_IN_BYTES,
    POSITION_IN_WORDS,
    POSITION_POINTER, /* into the code object, which then holds its own bytecode */
};

enum line_form {
    LINES_UNSIGNED_PAIRS,
    LINES_SIGNED_PAIRS,
    LINES_RANGES,
    LINES_LOCATIONS,
};

struct cpython_layout {
    uint8_t major, minor;
    uint8_t entry_mark, position_form, line_form;
    /* Where `c_frame` is not 0, it leads to a _PyCFrame, and `frame` is an offset in that. */
    struct {
        uint8_t next, interpreter, c_frame, frame;
    } thread;
    struct {
        uint8_t previous, code, position, entry, globals, tlbc_index;
    } frame;
    struct {
        uint8_t name, file, first_line, lines, constants, bytecode, tlbc;
    } code;
    /* Where the contents begin. Python 2 names things with bytes, and has 0 for the last two. */
    uint8_t bytes_data, ascii_data, compact_data;
    uint8_t object_head;
    bool is_free_threaded;
};

/* What follows an object's head: a size or a length, then a type's name, or a hash and a string's
 * state. */
#define OBJECT_TYPE(layout) ((layout)->object_head - 8U)
#define OBJECT_SIZE(layout) ((layout)->object_head + 0U)
#define TYPE_NAME(layout) ((layout)->object_head + 8U)
#define UNICODE_STATE(layout) ((layout)->object_head + 16U)

/* NULL for a version that we have no table for. */
const struct cpython_layout *cpython_layout_of(unsigned major, unsigned minor);

#define DEBUG_OFFSETS_WORDS 192

/* From 3.13 on _PyRuntime begins with _Py_DebugOffsets. False if these words are not that, or have
 * a form that we cannot follow. */
bool cpython_layout_from_debug_offsets(const uint64_t words[DEBUG_OFFSETS_WORDS],
                                       struct cpython_layout *layout);
