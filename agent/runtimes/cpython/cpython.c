/* CPython keeps its frames off the native stack, so they are read just after each sample. */
#include <elf.h>

#include "agent/runtimes/cpython/code.h"
#include "agent/runtimes/cpython/weave.h"
#include "compat/text.h"

static size_t interpreter_count;

static bool recognizes(const char *file_name)
{
    static const char *const prefixes[] = {"python", "libpython", "platform-python", "uwsgi"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_after(file_name, prefixes[i]))
            return true;
    return false;
}

static enum attach_result attach(struct host_process *host, const struct runtime_file *file,
                                 void **state, struct error *error)
{
    static uint64_t last_serial;
    struct cpython_build build;
    char byte;
    if (!host_read(host, file->start, &byte, sizeof byte))
        return ATTACH_TOO_EARLY; /* it has gone, or it is not ours to read */
    enum attach_result result = cpython_identify(host, file, &build, error);
    if (result != ATTACH_DONE)
        return result;
    struct interpreter *interpreter = *state = NEW(struct interpreter);
    *interpreter = (struct interpreter){host, build.layout, build, file->bias, ++last_serial};
    interpreter_count++;
    return ATTACH_DONE;
}

static void detach(void *state)
{
    free(state);
    if (--interpreter_count > 0)
        return;
    python_codes_free();
    python_weave_free();
}

static void describe(void *state, struct buffer *out)
{
    const struct cpython_layout *layout = ((const struct interpreter *)state)->layout;
    buffer_printf(out, "CPython %u.%u: Python frames with lines", layout->major, layout->minor);
}

/* The trampolines of -X perf have no CFI. They keep one word and leave the other registers alone,
 * which the evaluator above them needs for its evidence. */
static enum generated_step step(void *state, const struct memory *stack, struct walk *walk)
{
    static const uint8_t dropping[] = {0x48, 0x83, 0xc4, 0x08, 0xc3}; /* add $8, %rsp; ret */
    static const uint8_t popping[] = {0x5d, 0xc3};                    /* pop %rbp; ret */
    const struct interpreter *interpreter = state;
    struct walk_position *at = &walk->position;
    uint8_t code[sizeof dropping];
    if (at->machine->elf_machine != EM_X86_64 || !at->is_return_address ||
        !host_read(interpreter->host, at->registers.pc, code, sizeof code))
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

static bool finish(void *state, const struct runtime_sample *sample)
{
    return python_weave(state, sample);
}

const struct runtime cpython_runtime = {
    .recognizes = recognizes,
    .attach = attach,
    .detach = detach,
    .describe = describe,
    .step = step,
    .finish = finish,
    .max_delay = DELAY_NONE,
};
