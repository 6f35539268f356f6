#include "runtimes/cpython/calls.h"

#include <assert.h>

#include "runtimes/cpython/thread.h"

#define NO_OFFSET (UINT64_C(1) << 62)
/* The evaluator's next_instr runs ahead of the position in the frame by an instruction or two. */
#define NEARBY 48

static bool is_thread_state(void *python, uint64_t address)
{
    return python_is_thread_state(python, address);
}

static size_t read_groups(void *state, uint64_t thread_state)
{
    const struct python *python = state;
    struct python_stack *stack = python->shared->stack;
    return python_stack_read(python, thread_state, stack) ? stack->group_count : 0;
}

/* A register may point anywhere into the bytecode. Such a pointer on the stack may be left from an
 * earlier function, so there only first_instr counts, which is kept up to date. */
static bool points_at_bytecode(const struct evaluator_call *call, const struct python_code *code)
{
    for (size_t i = 0; i < call->word_count; i++)
        if (call->words[i] - code->bytecode <= (i < call->register_count ? code->bytecode_size : 0))
            return true;
    return false;
}

/* The memory of a frame is soon used again for another function. So once the thread has run on, the
 * call must point at both the frame and its code. */
static bool confirms(void *state, const struct evaluator_call *call, size_t group)
{
    struct python *python = state;
    const struct python_stack *stack = python->shared->stack;
    assert(group < stack->group_count);
    const struct python_frame *inner = &stack->frames[stack->groups[group].first];
    const struct python_frame *outer = inner + stack->groups[group].count - 1;
    /* A shim is the evaluator's local variable entry_frame. */
    if (outer->is_shim && (outer->address < call->sp || outer->address >= call->frame_end))
        return false;
    const bool is_stopped = python->process->is_thread_stopped;
    if (inner->is_shim || (outer->is_shim && is_stopped))
        return true;
    bool holds_frame = evaluator_call_holds(call, inner->address);
    if (holds_frame && (is_stopped || call->lacks_registers))
        return true;
    /* In 3.11 its local variable cframe leads to the innermost group, even in mid-step. */
    if (is_stopped && group == 0 && stack->c_frame - call->sp < call->frame_end - call->sp)
        return true;
    if (!holds_frame && !call->lacks_registers)
        return false;
    const struct python_code *code = python_code_at(python, inner->code_address, 0);
    return code && points_at_bytecode(call, code);
}

/* Where in this code the call stood, given where it stands now or NO_OFFSET. */
static uint64_t sampled_offset(const struct evaluator_call *call, const struct python_code *code,
                               uint64_t present_offset)
{
    uint64_t found = present_offset;
    for (size_t i = call->register_count; i-- > 0;) {
        /* next_instr points just past the instruction. */
        uint64_t offset = call->words[i] - code->bytecode - 1;
        if (offset < code->bytecode_size && offset + 1 - present_offset <= NEARBY)
            return present_offset;
        found = offset < code->bytecode_size ? offset : found;
    }
    return found;
}

static struct frame frame_at(const struct python *python, struct python_code *code, uint64_t offset)
{
    return named_frame(RUNTIME_CPYTHON, code->function, python_code_line(python, code, offset));
}

static bool add_frames(void *state, size_t group, enum frame_motion motion,
                       const struct evaluator_call *call, frame_list *frames)
{
    struct python *python = state;
    const struct python_stack *stack = python->shared->stack;
    assert(group < stack->group_count);
    for (size_t i = 0; i < stack->groups[group].count; i++) {
        const struct python_frame *frame = &stack->frames[stack->groups[group].first + i];
        if (frame->is_shim)
            continue;
        struct python_code *code = python_code_at(python, frame->code_address, frame->globals);
        if (!code)
            return false;
        uint64_t offset = python_frame_offset(python, frame, code);
        uint64_t sampled = NO_OFFSET;
        if (i == 0 && motion != FRAME_UNMOVED)
            sampled = sampled_offset(call, code, motion == FRAME_HAS_MOVED ? NO_OFFSET : offset);
        if (!code->is_hidden)
            ARRAY_PUSH(*frames, frame_at(python, code, sampled == NO_OFFSET ? offset : sampled));
    }
    return true;
}

/* Up to 3.11 the evaluator keeps both first_instr and next_instr, which together give the function
 * if it has been read before. */
static bool frame_of_call(void *state, const struct evaluator_call *call, struct frame *frame)
{
    struct python *python = state;
    if (python->layout->entry_mark == ENTRY_SHIM)
        return false;
    struct python_code *found = NULL;
    for (size_t i = 0; i < call->word_count; i++) {
        uint64_t word = call->words[i];
        struct python_code *code = word >= KIB ? python_code_by_bytecode(python, word, call) : NULL;
        if (!code || sampled_offset(call, code, NO_OFFSET) == NO_OFFSET)
            continue;
        if (found && found != code)
            return false;
        found = code;
    }
    if (found)
        *frame = frame_at(python, found, sampled_offset(call, found, NO_OFFSET));
    return found != NULL;
}

const struct interpreter_ops python_interpreter_ops = {
    .is_thread_state = is_thread_state,
    .read_groups = read_groups,
    .confirms = confirms,
    .add_frames = add_frames,
    .frame_of_call = frame_of_call,
};
