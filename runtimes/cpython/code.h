/* Code objects, read once and then checked as they are used, since their memory is soon used again.
 */
#pragma once

#include "runtimes/cpython/cpython.h"

struct python_code {
    uint64_t serial; /* of its process */
    uint64_t address;
    uint64_t fingerprint;
    int64_t read_at, checked_at;
    uint64_t globals;    /* of the frame that it was last checked for */
    uint64_t checked_in; /* the number of a sample */
    uint64_t bytecode, bytecode_size;
    uint64_t thread_bytecode; /* without the GIL, the last copy of a thread's own that was seen */
    uint32_t function, first_line;
    bool is_hidden;   /* the interpreter's own, which no traceback shows */
    bool is_replaced; /* by another at its address */
    /* The last answer of python_code_line. */
    uint64_t offset;
    uint32_t line;
    size_t size; /* as allocated */
    size_t lines_size;
    uint8_t lines[];
};

/* The code objects that the functions below return last until the next call of these three. */
void code_cache_next_sample(struct code_cache *cache, const struct frame_names *names);
void code_cache_clear(struct code_cache *cache);
void code_cache_forget_process(struct code_cache *cache, const struct python *python);

/* NULL if no code object is there. `globals` are those of its frame, or 0. */
struct python_code *python_code_at(struct python *python, uint64_t address, uint64_t globals);
/* Among those that were read before, the one whose bytecode starts there and is still there.
 * Where functions may share their bytecode, the call must also hold the object's own address. */
struct python_code *python_code_by_bytecode(struct python *python, uint64_t bytecode,
                                            const struct evaluator_call *call);
/* `offset` counts bytes of bytecode. */
uint32_t python_code_line(const struct python *python, struct python_code *code, uint64_t offset);
