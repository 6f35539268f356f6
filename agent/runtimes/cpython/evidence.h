/* What a sample itself says of Python: the calls of the evaluator in its native stack, and the
 * words that each of them held in registers and on the stack. */
#pragma once

#include "agent/runtimes/cpython/thread.h"

#define NO_OFFSET (UINT64_C(1) << 62)

struct evaluator_call {
    uint32_t frame;     /* its position in the walk */
    uint64_t sp, above; /* the bounds of its native frame */
    uint32_t first_word, word_count, register_count;
    bool lacks_registers; /* RHEL 6 does not report those of the innermost calls */
};

struct evidence {
    ARRAY(struct evaluator_call) calls; /* innermost first */
    ARRAY(uint64_t) words;              /* of each call, registers first */
    struct walk walk;
};

/* Walks the stack again, into evidence->walk. */
void evidence_gather(const struct interpreter *interpreter, const struct walk_position *start,
                     const struct memory *stack, struct evidence *evidence);

static inline const uint64_t *evidence_words(const struct evidence *evidence,
                                             const struct evaluator_call *call)
{
    return evidence->words.items + call->first_word;
}

bool evidence_holds(const struct evidence *evidence, const struct evaluator_call *call,
                    uint64_t word);
/* Whether the call was running the function of this run's innermost frame, in that very frame. */
bool evidence_confirms(const struct evidence *evidence, const struct evaluator_call *call,
                       struct interpreter *interpreter, const struct python_stack *stack,
                       struct python_run run);
/* The code that the call was running, from the sample alone; or NULL. */
struct python_code *evidence_code(const struct evidence *evidence,
                                  const struct evaluator_call *call,
                                  struct interpreter *interpreter);
/* Where in this code the call stood, given where it stands now or NO_OFFSET. */
uint64_t evidence_offset(const struct evidence *evidence, const struct evaluator_call *call,
                         const struct python_code *code, uint64_t present_offset);
