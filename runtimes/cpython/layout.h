/* Where each version of CPython keeps what we read, on 64-bit machines. The numbers are offsets,
 * and tests/e2e/programs/cpython_layout.c checks them against the version's own headers:
 * pystate.h, frameobject.h or internal/pycore_frame.h, code.h and unicodeobject.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The same in every version. */
enum {
    OBJECT_REFERENCES = 0,
    OBJECT_TYPE = 8,
    OBJECT_SIZE = 16, /* and a string's length */
    TYPE_NAME = 24,
    UNICODE_STATE = 32,
    /* No field that we read lies further into a thread's state, a frame or a code object. */
    MAX_HEADER_SIZE = 208,
};

/* How a frame shows that a call of the evaluator began with it. */
enum entry_mark {
    ENTRY_ALWAYS,  /* each frame has a call of its own */
    ENTRY_FLAGGED, /* by its is_entry */
    ENTRY_SHIM,    /* it is no function's frame, and its owner is OWNED_BY_C_STACK */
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
        uint8_t previous, code, position, entry;
    } frame;
    struct {
        uint8_t name, file, first_line, lines, constants, bytecode;
    } code;
    /* Where the contents begin. Python 2 names things with bytes, and has 0 for the last two. */
    uint8_t bytes_data, ascii_data, compact_data;
};

/* NULL for a version that we do not know. */
const struct cpython_layout *cpython_layout_of(unsigned major, unsigned minor);
