/* Code objects, read once and then checked with each use, since their memory is soon used again. */
#pragma once

#include "agent/runtimes/cpython/interpreter.h"

struct python_code {
    uint64_t interpreter, address;
    uint64_t fingerprint;
    int64_t read_at;
    uint64_t checked_in; /* the number of a sample */
    uint64_t bytecode, bytecode_size;
    uint32_t function, first_line;
    bool is_hidden; /* the interpreter's own, which no traceback shows */
    /* The last answer of python_code_line. */
    uint64_t offset;
    uint32_t line;
    size_t lines_size;
    uint8_t lines[];
};

/* Results last until the next call of this. */
void python_codes_next_sample(const struct frame_names *names);
void python_codes_free(void);

/* NULL if no code object is there. */
struct python_code *python_code_at(struct interpreter *interpreter, uint64_t address);
/* Among those that were read before, the one whose bytecode starts there and is still there.
 * Where functions may share their bytecode, its own address must also be among the `words`. */
struct python_code *python_code_by_bytecode(struct interpreter *interpreter, uint64_t bytecode,
                                            const uint64_t *words, size_t count);
/* `offset` counts bytes of bytecode. */
uint32_t python_code_line(const struct interpreter *interpreter, struct python_code *code,
                          uint64_t offset);
