/* An interpreter's evaluator is the native function that runs its bytecode. This finds the calls of
 * it in a sample's stack, and the words that each held in registers and in its frame. */
#pragma once

#include "runtimes/symbols.h"
#include "unwind/walk.h"

struct code_span {
    uint64_t start, end; /* ELF addresses */
};

struct evaluator_code {
    struct code_span hot, cold; /* the latter is what the compiler moved out as rarely used */
    bool calls_jit;             /* generated code does its work too, in frames of its own */
};

struct evaluator_code evaluator_locate(const struct runtime_file *file,
                                       struct runtime_symbol symbol);

struct evaluator_call {
    uint32_t frame;         /* its position in the walk */
    uint64_t sp, frame_end; /* the bounds of its native frame */
    const uint64_t *words;  /* first the registers by their numbers, with 0 for those unknown */
    uint32_t word_count, register_count;
    bool lacks_registers; /* RHEL 6 does not report those of the innermost calls */
};

bool evaluator_call_holds(const struct evaluator_call *call, uint64_t word);

#define MAX_SEARCHED_STACK (576 * KIB)

/* Holds stack bytes. It is large, but only what a stack needs is touched. */
struct evaluator_calls {
    size_t count, word_count;
    struct walk walk;
    struct evaluator_call items[MAX_FRAMES]; /* innermost first */
    uint64_t words[MAX_SEARCHED_STACK / sizeof(uint64_t) + (size_t)MAX_FRAMES * MAX_REGISTERS];
};

/* Walks the stack again, into calls->walk. `bias` is that of the evaluator's file. */
void evaluator_find_calls(const struct evaluator_code *evaluator, uint64_t bias,
                          struct unwinder *unwinder, const struct walk_position *start,
                          const struct memory *stack, struct evaluator_calls *calls);
