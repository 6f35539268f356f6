#include "agent/runtimes/cpython/thread.h"

enum {
    GLANCE_SIZE = 2048,
    GLANCES = 4,
    SMALLEST_PAGE = 4096,
};

/* Since 3.11 a frame's callers mostly lie just below it, so one read takes in several. */
struct glances {
    const struct host_process *host;
    size_t reach, taken;
    struct memory seen[GLANCES];
    uint8_t bytes[GLANCES][GLANCE_SIZE + MAX_HEADER_SIZE];
};

static const uint8_t *glance_at(struct glances *glances, uint64_t address, size_t size)
{
    for (size_t i = 0; i < LESSER(glances->taken, GLANCES); i++) {
        const struct memory *seen = &glances->seen[i];
        if (address >= seen->address && address + size <= seen->address + seen->size)
            return seen->bytes + (address - seen->address);
    }
    size_t slot = glances->taken++ % GLANCES;
    size_t below = LESSER(glances->reach, address % SMALLEST_PAGE);
    uint8_t *bytes = glances->bytes[slot];
    glances->seen[slot] = (struct memory){address - below, bytes, below + size};
    return host_read(glances->host, address - below, bytes, below + size) ? bytes + below : NULL;
}

static uint64_t follow(const struct interpreter *interpreter, uint64_t address, uint8_t offset)
{
    uint64_t word;
    return is_pointer(address) && host_read(interpreter->host, address + offset, &word, sizeof word)
               ? word
               : 0;
}

/* It starts with links to others of the same interpreter. */
bool python_is_thread_state(const struct interpreter *interpreter, uint64_t address)
{
    const struct cpython_layout *layout = interpreter->layout;
    uint8_t bytes[MAX_HEADER_SIZE];
    if (!host_read(interpreter->host, address, bytes, layout->thread.interpreter + sizeof address))
        return false;
    uint64_t own = word_at(bytes, layout->thread.interpreter);
    for (size_t link = 0; link <= layout->thread.next; link += sizeof address) {
        uint64_t neighbour = word_at(bytes, link);
        if (neighbour && follow(interpreter, neighbour, layout->thread.interpreter) != own)
            return false;
    }
    return is_pointer(own);
}

static uint64_t read_current_frame(const struct interpreter *interpreter, uint64_t thread_state)
{
    const struct cpython_layout *layout = interpreter->layout;
    uint64_t holder = layout->thread.c_frame
                          ? follow(interpreter, thread_state, layout->thread.c_frame)
                          : thread_state;
    return follow(interpreter, holder, layout->thread.frame);
}

bool python_stack_read(const struct interpreter *interpreter, uint64_t thread_state,
                       struct python_stack *stack)
{
    const struct cpython_layout *layout = interpreter->layout;
    const bool has_pointers = layout->position_form == POSITION_POINTER;
    const size_t size =
        GREATER(layout->frame.position + sizeof(uint64_t), layout->frame.entry + 1U);
    struct glances glances;
    glances.host = interpreter->host;
    glances.reach = has_pointers ? GLANCE_SIZE : 0;
    glances.taken = stack->frame_count = stack->run_count = 0;
    uint32_t first = 0;
    uint64_t address = read_current_frame(interpreter, thread_state);
    while (address && stack->frame_count < MAX_PYTHON_FRAMES) {
        const uint8_t *bytes = is_pointer(address) ? glance_at(&glances, address, size) : NULL;
        if (!bytes || word_at(bytes, layout->frame.previous) == address)
            return false;
        uint8_t entry = bytes[layout->frame.entry];
        struct python_frame *frame = &stack->frames[stack->frame_count++];
        *frame = (struct python_frame){
            .address = address,
            .code_address = word_at(bytes, layout->frame.code),
            .position = has_pointers ? word_at(bytes, layout->frame.position)
                                     : (uint64_t)int_at(bytes, layout->frame.position),
            .is_shim = layout->entry_mark == ENTRY_SHIM && entry == OWNED_BY_C_STACK,
        };
        if (frame->is_shim || layout->entry_mark == ENTRY_ALWAYS ||
            (layout->entry_mark == ENTRY_FLAGGED && entry)) {
            stack->runs[stack->run_count++] =
                (struct python_run){first, (uint32_t)stack->frame_count - first};
            first = (uint32_t)stack->frame_count;
        }
        address = word_at(bytes, layout->frame.previous);
    }
    return stack->run_count > 0;
}

uint64_t python_frame_offset(const struct interpreter *interpreter,
                             const struct python_frame *frame, const struct python_code *code)
{
    switch (interpreter->layout->position_form) {
    case POSITION_POINTER:
        return frame->position - code->bytecode;
    case POSITION_IN_WORDS:
        return 2 * frame->position;
    default:
        return frame->position;
    }
}
