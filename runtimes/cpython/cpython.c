/* CPython keeps its frames off the native stack, so they are read just after each sample. */
#include <assert.h>
#include <elf.h>

#include "compat/text.h"
#include "runtimes/cpython/calls.h"
#include "runtimes/cpython/thread.h"

static void *create(void)
{
    return NEW(struct cpython);
}

static const char *const marks[] = {"_PyEval_EvalFrameDefault", "PyEval_EvalFrameEx", ".PyRuntime",
                                    NULL};

/* So that the readers are on before a script's first instruction. */
static bool recognizes(const char *file_name)
{
    return text_after(file_name, "python") || text_after(file_name, "libpython");
}

static enum attach_result attach(void *shared, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    struct cpython *cpython = shared;
    char byte;
    if (!remote_read(process, file->start, &byte, sizeof byte))
        return ATTACH_TOO_EARLY; /* it has gone, or it is not ours to read */
    struct cpython_build build;
    enum attach_result result = cpython_identify(&cpython->builds, process, file, &build, error);
    if (result != ATTACH_DONE)
        return result;
    if (cpython->process_count++ == 0) {
        cpython->pairing = pairing_create();
        cpython->stack = allocate_uninherited(sizeof *cpython->stack);
        cpython->string_bytes = allocate_uninherited(MAX_STRING_READ);
    }
    struct python *python = *state = NEW(struct python);
    *python = (struct python){
        .shared = cpython,
        .process = process,
        .own_layout = build.layout,
        .layout = &python->own_layout,
        .serial = ++cpython->last_serial,
        .interpreter = {.ops = &python_interpreter_ops,
                        .state = python,
                        .process = process,
                        .evaluator = build.evaluator,
                        .bias = file->bias,
                        .has_one_frame_per_call = build.layout.entry_mark == ENTRY_ALWAYS},
    };
    return ATTACH_DONE;
}

static void detach(void *state)
{
    struct python *python = state;
    struct cpython *cpython = python->shared;
    code_cache_forget_process(&cpython->codes, python);
    free(python);
    assert(cpython->process_count > 0);
    if (--cpython->process_count > 0)
        return;
    code_cache_clear(&cpython->codes);
    pairing_destroy(cpython->pairing);
    release_uninherited(cpython->stack, sizeof *cpython->stack);
    release_uninherited(cpython->string_bytes, MAX_STRING_READ);
    cpython->string_bytes = NULL;
    cpython->pairing = NULL;
    cpython->stack = NULL;
}

static void describe(void *state, struct buffer *out)
{
    const struct cpython_layout *layout = ((const struct python *)state)->layout;
    buffer_printf(out, "CPython %u.%u%s: Python frames with lines", layout->major, layout->minor,
                  layout->is_free_threaded ? " without the GIL" : "");
}

/* The trampolines of -X perf (Python/asm_trampoline.S) have no CFI. They push one word and leave
 * the other registers alone, which pairing needs for the evaluator that called them. */
static enum generated_step step(void *state, const struct memory *stack, struct walk *walk)
{
    static const uint8_t dropping[] = {0x48, 0x83, 0xc4, 0x08, 0xc3}; /* add $8, %rsp; ret */
    static const uint8_t popping[] = {0x5d, 0xc3};                    /* pop %rbp; ret */
    const struct python *python = state;
    struct walk_position *at = &walk->position;
    uint8_t code[sizeof dropping];
    if (at->machine->elf_machine != EM_X86_64 || !at->is_return_address ||
        !remote_read(python->process, at->registers.pc, code, sizeof code))
        return GENERATED_UNKNOWN;
    bool pops = memcmp(code, popping, sizeof popping) == 0;
    if (!pops && memcmp(code, dropping, sizeof dropping) != 0)
        return GENERATED_UNKNOWN;
    uint64_t *sp = &at->registers.value[at->machine->sp];
    uint64_t kept;
    if (!memory_read(stack, *sp, sizeof kept, &kept) ||
        !memory_read(stack, *sp + sizeof kept, sizeof kept, &at->registers.pc)) {
        walk->end = WALK_COPY_ENDED;
        return GENERATED_STOPPED;
    }
    if (pops)
        register_set(&at->registers, at->machine->tracked[0], kept);
    *sp += 2 * sizeof kept;
    return GENERATED_STEPPED;
}

static enum added_frames finish(void *state, const struct runtime_sample *sample)
{
    struct python *python = state;
    code_cache_next_sample(&python->shared->codes, python->process->names);
    return interpreter_finish(&python->interpreter, python->shared->pairing, sample);
}

const struct runtime cpython_runtime = {
    .mapping_name = "[cpython]",
    .needs_stopped_thread = true,
    .create = create,
    .destroy = free,
    .recognizes = recognizes,
    .marks = marks,
    .attach = attach,
    .detach = detach,
    .describe = describe,
    .step = step,
    .finish = finish,
};
