/* CPython's thread states, frames, code objects, strings and line tables. */
#include "runtimes/cpython/cpython.h"
#include "tests/fuzz/sampled_process.h"

enum {
    VERSION_COUNT = 8,
    IS_STOPPED = 0x40,
    HAS_SHORT_COPY = 0x80,
    EVALUATOR_SIZE = 0x1000,
    RBP = 6,
};

/* Offsets in a seed's memory. */
enum {
    THREAD = 0,
    C_FRAME = 96,
    FRAME = 128,
    CODE = 272,
    TYPE = 480,
    TEXT = 520,
    LINES = 608,
    SEED_SIZE = 672,
};

static const struct cpython_layout *layout_of(uint8_t mode)
{
    unsigned number = mode % IS_STOPPED % VERSION_COUNT;
    return number ? cpython_layout_of(3, 5 + number) : cpython_layout_of(2, 7);
}

static bool finish(void *python, struct sampled_process *process)
{
    process->walk->count = 0;
    process->walk->position = process->start;
    cpython_runtime.finish(
        python, &(struct runtime_sample){&process->start, process->stack, process->walk});
    return sampled_process_count_named(process) > 0;
}

static bool run(uint8_t mode, struct cursor *input)
{
    uint64_t offsets[DEBUG_OFFSETS_WORDS] = {0};
    struct cpython_layout layout = *layout_of(mode);
    memcpy(offsets, input->at, MIN(input->left, sizeof offsets));
    cpython_layout_from_debug_offsets(offsets, &layout);
    struct sampled_process process;
    sampled_process_open(&process, input);
    process.remote.is_thread_stopped = mode & IS_STOPPED;
    process.stack.size /= mode & HAS_SHORT_COPY ? 2 : 1;
    /* As a build that is known, it needs no file. */
    struct cpython *shared = cpython_runtime.create();
    shared->builds.by_image_id[0] = (struct cpython_build){
        .layout = layout, .evaluator.hot = {FILE_CODE_AT, FILE_CODE_AT + EVALUATOR_SIZE}};
    const struct runtime_file file = {.image = &(struct image){0}, .start = MEMORY_AT};
    void *python;
    struct error error;
    bool has_names = false;
    if (cpython_runtime.attach(shared, &process.remote, &file, &python, &error) == ATTACH_DONE) {
        has_names = finish(python, &process);
        sampled_process_run_on(&process, input);
        finish(python, &process);
        cpython_runtime.detach(python);
    }
    cpython_runtime.destroy(shared);
    sampled_process_close(&process);
    return has_names;
}

static void put(uint8_t *bytes, size_t offset, uint64_t word)
{
    memcpy(bytes + offset, &word, sizeof word);
}

static void link_to(uint8_t *bytes, size_t offset, size_t target)
{
    put(bytes, offset, MEMORY_AT + target);
}

static void put_code(const struct cpython_layout *layout, uint8_t *memory)
{
    put(memory, CODE, 1);
    link_to(memory, CODE + OBJECT_TYPE(layout), TYPE);
    link_to(memory, TYPE + TYPE_NAME(layout), TYPE);
    memcpy(memory + TYPE, "code", sizeof "code");
    put(memory, CODE + OBJECT_SIZE(layout), 4);
    link_to(memory, CODE + layout->code.name, TEXT);
    link_to(memory, CODE + layout->code.file, TEXT);
    link_to(memory, CODE + layout->code.lines, LINES);
    if (layout->position_form != POSITION_POINTER)
        link_to(memory, CODE + layout->code.bytecode, LINES);
    memory[CODE + layout->code.first_line] = 7;
    put(memory, TEXT + OBJECT_SIZE(layout), 4);
    memory[TEXT + UNICODE_STATE(layout)] = 0x64; /* compact ASCII */
    memcpy(memory + TEXT + (layout->ascii_data ?: layout->bytes_data), "work", sizeof "work");
    put(memory, LINES + OBJECT_SIZE(layout), 8);
    put(memory, LINES + layout->bytes_data, 0x0281020402e80202);
}

static void add_seed(seed_list *seeds, uint8_t mode)
{
    const struct cpython_layout *layout = layout_of(mode);
    uint8_t memory[SEED_SIZE] = {0};
    put_code(layout, memory);
    link_to(memory, THREAD + layout->thread.interpreter, THREAD);
    if (layout->thread.c_frame)
        link_to(memory, THREAD + layout->thread.c_frame, C_FRAME);
    link_to(memory, (layout->thread.c_frame ? C_FRAME : THREAD) + layout->thread.frame, FRAME);
    link_to(memory, FRAME + layout->frame.code, CODE);
    uint64_t bytecode = MEMORY_AT + LINES + layout->bytes_data;
    if (layout->position_form == POSITION_POINTER) {
        bytecode = MEMORY_AT + CODE + layout->code.bytecode;
        put(memory, FRAME + layout->frame.position, bytecode + 2);
    }
    /* The evaluator's frame, which may hold a shim, and then its frame pointer and caller. */
    uint64_t stack[16] = {[14] = 0, [15] = FILE_CODE_AT + 2 * EVALUATOR_SIZE};
    if (layout->entry_mark == ENTRY_SHIM) {
        put(memory, FRAME + layout->frame.previous, STACK_AT);
        ((uint8_t *)stack)[layout->frame.entry] = OWNED_BY_C_STACK;
    }
    memory[FRAME + layout->frame.entry] = layout->entry_mark == ENTRY_FLAGGED;
    struct registers registers = {FILE_CODE_AT,
                                  UINT16_MAX,
                                  {MEMORY_AT + THREAD, MEMORY_AT + FRAME, bytecode,
                                   bytecode + 3, [RBP] = STACK_AT + 14 * sizeof *stack}};
    seed_begin(seeds, mode);
    seed_part(seeds, memory, sizeof memory);
    seed_part(seeds, stack, sizeof stack);
    seed_part(seeds, &registers, sizeof registers);
}

static void add_seeds(seed_list *seeds)
{
    for (unsigned mode = 0; mode < VERSION_COUNT; mode++)
        add_seed(seeds, (uint8_t)mode);
}

const struct fuzz_target cpython_target = {"cpython", add_seeds, run};
