#include "agent/runtimes/cpython/evidence.h"

#define WORD sizeof(uint64_t)
#define MAX_CALL_SIZE (4 * KIB)
/* The evaluator's own pointer runs ahead of the one in the frame by an instruction or two. */
#define NEARBY 48

struct gatherer {
    const struct interpreter *interpreter;
    const struct memory *stack;
    struct evidence *evidence;
    bool is_in_call;
};

static void add_word(struct evidence *evidence, uint64_t word)
{
    ARRAY_PUSH(evidence->words, word);
    evidence->calls.items[evidence->calls.count - 1].word_count++;
}

/* The top of a frame holds its caller's registers, which say nothing of this call. */
static void end_call(struct gatherer *gatherer, const struct machine *machine, uint64_t above)
{
    struct evidence *evidence = gatherer->evidence;
    struct evaluator_call *call = &evidence->calls.items[evidence->calls.count - 1];
    call->above = call->sp + LESSER(above - call->sp, MAX_CALL_SIZE);
    uint64_t saved = (machine->tracked_count + 1) * WORD;
    uint64_t word;
    for (uint64_t at = call->sp;
         at + saved < call->above && memory_read(gatherer->stack, at, WORD, &word); at += WORD)
        add_word(evidence, word);
    gatherer->is_in_call = false;
}

static bool visit(void *context, const struct walk *walk)
{
    struct gatherer *gatherer = context;
    struct evidence *evidence = gatherer->evidence;
    const struct walk_position *at = &walk->position;
    uint64_t sp = at->registers.value[at->machine->sp];
    if (gatherer->is_in_call)
        end_call(gatherer, at->machine, sp);
    uint64_t address = at->registers.pc - at->is_return_address - gatherer->interpreter->bias;
    if (!cpython_is_evaluator(&gatherer->interpreter->build, address))
        return true;
    gatherer->is_in_call = true;
    ARRAY_PUSH(evidence->calls,
               (struct evaluator_call){.frame = (uint32_t)walk->count - 1,
                                       .sp = sp,
                                       .first_word = (uint32_t)evidence->words.count});
    for (unsigned number = 0; number < at->machine->register_count; number++)
        if (register_is_known(&at->registers, number))
            add_word(evidence, at->registers.value[number]);
    struct evaluator_call *call = &evidence->calls.items[evidence->calls.count - 1];
    call->register_count = call->word_count;
    call->lacks_registers = (at->machine->tracked_mask & ~at->registers.known) != 0;
    return true;
}

void evidence_gather(const struct interpreter *interpreter, const struct walk_position *start,
                     const struct memory *stack, struct evidence *evidence)
{
    struct gatherer gatherer = {interpreter, stack, evidence, false};
    evidence->calls.count = evidence->words.count = 0;
    walk_retrace(interpreter->host->unwinder, start, stack, &evidence->walk, visit, &gatherer);
    /* Nothing says where a frame at the end of the walk ends. */
    evidence->calls.count -= gatherer.is_in_call;
}

bool evidence_holds(const struct evidence *evidence, const struct evaluator_call *call,
                    uint64_t word)
{
    const uint64_t *words = evidence_words(evidence, call);
    for (size_t i = 0; i < call->word_count; i++)
        if (words[i] == word)
            return true;
    return false;
}

/* Frames are used again and again, so the frame alone proves little once the thread has run on.
 * Nor does a pointer into bytecode on the stack, which may be left from an earlier function; only
 * the one to its start is kept up. */
bool evidence_confirms(const struct evidence *evidence, const struct evaluator_call *call,
                       struct interpreter *interpreter, const struct python_stack *stack,
                       struct python_run run)
{
    const struct python_frame *inner = &stack->frames[run.first];
    const struct python_frame *outer = inner + run.count - 1;
    if (outer->is_shim && (outer->address < call->sp || outer->address >= call->above))
        return false;
    if (inner->is_shim)
        return true;
    bool holds_frame = evidence_holds(evidence, call, inner->address);
    if (holds_frame && (interpreter->host->is_waiting || call->lacks_registers))
        return true;
    if (!holds_frame && !call->lacks_registers)
        return false;
    const struct python_code *code = python_code_at(interpreter, inner->code_address);
    const uint64_t *words = evidence_words(evidence, call);
    for (size_t i = 0; code && i < call->word_count; i++)
        if (words[i] - code->bytecode <= (i < call->register_count ? code->bytecode_size : 0))
            return true;
    return false;
}

/* Up to 3.11 the evaluator keeps the start of its bytecode, and a register that points further in.
 */
struct python_code *evidence_code(const struct evidence *evidence,
                                  const struct evaluator_call *call,
                                  struct interpreter *interpreter)
{
    const uint64_t *words = evidence_words(evidence, call);
    struct python_code *found = NULL;
    for (size_t i = 0; interpreter->layout->entry_mark != ENTRY_SHIM && i < call->word_count; i++) {
        struct python_code *code =
            words[i] >= KIB
                ? python_code_by_bytecode(interpreter, words[i], words, call->word_count)
                : NULL;
        if (!code || evidence_offset(evidence, call, code, NO_OFFSET) == NO_OFFSET)
            continue;
        if (found && found != code)
            return NULL;
        found = code;
    }
    return found;
}

uint64_t evidence_offset(const struct evidence *evidence, const struct evaluator_call *call,
                         const struct python_code *code, uint64_t present_offset)
{
    const uint64_t *words = evidence_words(evidence, call);
    uint64_t found = present_offset;
    for (size_t i = call->register_count; i-- > 0;) {
        uint64_t offset = words[i] - code->bytecode - 1; /* it points at the next instruction */
        if (offset < code->bytecode_size && offset + 1 - present_offset <= NEARBY)
            return present_offset;
        found = offset < code->bytecode_size ? offset : found;
    }
    return found;
}
