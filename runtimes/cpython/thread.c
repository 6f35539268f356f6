#include "runtimes/cpython/thread.h"

static uint64_t follow(const struct python *python, uint64_t address, uint8_t offset)
{
    return is_pointer(address) ? remote_word(python->process, address + offset) : 0;
}

/* A PyThreadState starts with links to others of the same interpreter. */
bool python_is_thread_state(const struct python *python, uint64_t address)
{
    const struct cpython_layout *layout = python->layout;
    struct remote_object state;
    if (!remote_object_read(python->process, address, layout->thread.interpreter + WORD_SIZE,
                            &state))
        return false;
    uint64_t own = field_u64(&state, layout->thread.interpreter);
    for (size_t link = 0; link <= layout->thread.next; link += WORD_SIZE) {
        uint64_t neighbour = field_u64(&state, link);
        if (neighbour && follow(python, neighbour, layout->thread.interpreter) != own)
            return false;
    }
    return is_pointer(own);
}

bool python_stack_read(const struct python *python, uint64_t thread_state,
                       struct python_stack *stack)
{
    const struct cpython_layout *layout = python->layout;
    const bool has_pointers = layout->position_form == POSITION_POINTER;
    const size_t size = MAX(layout->frame.position + sizeof(uint64_t), layout->frame.entry + 1U);
    /* Since 3.11 frames are pushed on a stack of the thread's own: see _PyThreadState_PushFrame in
     * Python/pystate.c. */
    remote_cache_reset(&stack->cache, python->process, has_pointers ? MAX_READ_BEHIND : 0);
    stack->frame_count = stack->group_count = 0;
    uint32_t first = 0;
    const uint8_t c_frame = layout->thread.c_frame;
    stack->c_frame = c_frame ? follow(python, thread_state, c_frame) : 0;
    uint64_t address =
        follow(python, c_frame ? stack->c_frame : thread_state, layout->thread.frame);
    while (address && stack->frame_count < MAX_PYTHON_FRAMES) {
        const struct memory *bytes =
            is_pointer(address) ? remote_cache_get(&stack->cache, address, size) : NULL;
        if (!bytes)
            return false;
        uint64_t previous = memory_value(bytes, address + layout->frame.previous, WORD_SIZE);
        if (previous == address)
            return false;
        uint64_t entry = memory_value(bytes, address + layout->frame.entry, 1);
        uint64_t position = memory_value(bytes, address + layout->frame.position, WORD_SIZE);
        struct python_frame *frame = &stack->frames[stack->frame_count++];
        *frame = (struct python_frame){
            .address = address,
            /* From 3.14 its lowest bits are tags. */
            .code_address =
                memory_value(bytes, address + layout->frame.code, WORD_SIZE) & ~UINT64_C(3),
            .globals = memory_value(bytes, address + layout->frame.globals, WORD_SIZE),
            .tlbc_index = layout->frame.tlbc_index
                              ? (uint32_t)memory_value(bytes, address + layout->frame.tlbc_index, 4)
                              : 0,
            .position = has_pointers ? position : (uint64_t)(int32_t)position,
            .is_shim = layout->entry_mark == ENTRY_SHIM && entry >= OWNED_BY_C_STACK,
        };
        /* From 3.15 each thread's chain ends in a frame that stands for no call. */
        if (frame->is_shim && !previous && stack->frame_count == first + 1)
            break;
        if (frame->is_shim || layout->entry_mark == ENTRY_ALWAYS ||
            (layout->entry_mark == ENTRY_FLAGGED && entry)) {
            stack->groups[stack->group_count++] =
                (struct python_group){first, (uint32_t)stack->frame_count - first};
            first = (uint32_t)stack->frame_count;
        }
        address = previous;
    }
    return stack->group_count > 0;
}

/* co_tlbc is a size and then, for each thread, its copy of the bytecode. */
static uint64_t bytecode_of(const struct python *python, const struct python_frame *frame,
                            struct python_code *code)
{
    if (!frame->tlbc_index)
        return code->bytecode;
    if (frame->position - code->thread_bytecode >= code->bytecode_size)
        code->thread_bytecode =
            remote_word(python->process, follow(python, code->address, python->layout->code.tlbc) +
                                             WORD_SIZE * (frame->tlbc_index + UINT64_C(1)));
    return code->thread_bytecode;
}

uint64_t python_frame_offset(const struct python *python, const struct python_frame *frame,
                             struct python_code *code)
{
    switch (python->layout->position_form) {
    case POSITION_POINTER:
        return frame->position - bytecode_of(python, frame, code);
    case POSITION_IN_WORDS:
        return 2 * frame->position;
    default:
        return frame->position;
    }
}
