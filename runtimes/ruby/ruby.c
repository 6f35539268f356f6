/* Ruby's frames are an array of rb_control_frame_t at the end of each fiber's VM stack, which
 * vm_exec_core or YJIT's code runs. Source files that this folder cites are Ruby's own. */
#include "compat/text.h"
#include "runtimes/generated.h"
#include "runtimes/ruby/objects.h"
#include "unwind/functions.h"

#define MAX_VM_STACK_WORDS (UINT64_C(1) << 28)
#define LEAST_EVALUATOR_SIZE (4 * KIB)

static enum attach_result identify(const struct runtime_process *process,
                                   const struct runtime_file *file, struct language_build *build,
                                   struct error *error)
{
    static const char *const names[] = {"ruby_api_version", "rb_str_format"};
    struct runtime_symbol symbols[COUNT_OF(names)];
    runtime_find_symbols(file, names, COUNT_OF(names), symbols);
    uint32_t version[2];
    if (!symbols[0].address || !symbols[1].address)
        return ATTACH_NOT_MINE;
    if (!remote_read(process, symbols[0].address, version, sizeof version))
        return ATTACH_TOO_EARLY;
    const struct ruby_layout *layout = ruby_layout_of(version[0], version[1]);
    if (!layout || file->image->machine->word_size != WORD_SIZE) {
        error_set(error, "%s is Ruby %u.%u%s, which is not supported", file->path, version[0],
                  version[1], layout ? " for 32 bits" : "");
        return ATTACH_UNSUPPORTED;
    }
    const struct memory bss = runtime_find_section(file, ".bss");
    build->layout = layout;
    build->evaluator.calls_jit = true;
    build->data[RUBY_VARIABLES] = runtime_find_section(file, ".data").address - file->bias;
    build->data[RUBY_VARIABLES_END] = bss.address + bss.size - file->bias;
    return ATTACH_DONE;
}

struct vm_stack {
    uint64_t start, words, cfp;
};

static bool is_sound(const struct language *ruby, const struct vm_stack *stack)
{
    uint64_t size = stack->words * WORD_SIZE;
    return is_pointer(stack->start) && stack->words < MAX_VM_STACK_WORDS &&
           stack->cfp - stack->start < size &&
           (stack->start + size - stack->cfp) % ruby_layout(ruby)->frame.size == 0;
}

/* The context of the running fiber has its innermost tag, which is a local variable of vm_exec. */
static bool is_execution_context(void *state, uint64_t address)
{
    const struct language *ruby = state;
    const size_t first = ruby_layout(ruby)->vm_stack / WORD_SIZE;
    uint64_t words[64];
    if (!remote_read(ruby->process, address, words, sizeof words) ||
        !is_sound(ruby, &(struct vm_stack){words[first], words[first + 1], words[first + 2]}))
        return false;
    for (size_t i = first + 3; i < COUNT_OF(words); i++)
        if (words[i] >= ruby->interpreter.stack_start && words[i] < ruby->interpreter.stack_end)
            return true;
    return false;
}

/* No build exports vm_exec_core. But an instruction is the address of its handler there, and the
 * last of a sequence is mostly `leave`. */
static void find_evaluator(struct language *ruby, const struct cached_site *iseq)
{
    struct unwinder *unwinder = ruby->process->unwinder;
    uint64_t last = iseq->data[ISEQ_ENCODED] + ((uint32_t)iseq->data[ISEQ_SIZES] - 1) * WORD_SIZE;
    uint64_t handler = remote_word(ruby->process, last);
    const struct code_range *code = unwinder->find_code(unwinder->context, handler);
    if (!code || !code->image || code->bias != ruby->bias)
        return;
    const struct runtime_file file = {.image = code->image, .bias = code->bias};
    struct function_span span = function_with_cfi(file.image, handler - file.bias);
    if (span.end < span.start + LEAST_EVALUATOR_SIZE)
        return;
    ruby->build.evaluator = evaluator_locate(
        &file, (struct runtime_symbol){span.start + file.bias, span.end - span.start});
    ruby->build.evaluator.calls_jit = true;
    language_remember_build(ruby);
}

/* The evaluator keeps the pc in a register, and stores it only before instructions that may call.
 */
static uint64_t innermost_pc(const struct language *ruby, const struct cached_site *iseq,
                             uint64_t stored)
{
    const struct evaluator_call *call = ruby->interpreter.innermost_call;
    const unsigned reserved = MAX_REGISTERS > 17 ? 19 : 14; /* vm_exec.c */
    uint64_t pc = call && reserved < call->register_count ? call->words[reserved] : 0;
    return iseq_covers(iseq, pc) ? pc : stored;
}

static uint64_t word_of_env(struct remote_cache *cache, uint64_t address)
{
    const struct memory *bytes =
        is_pointer(address) ? remote_cache_get(cache, address, WORD_SIZE) : NULL;
    return bytes ? memory_value(bytes, address, WORD_SIZE) : 0;
}

/* YJIT makes a frame current before it fills it in, so the innermost may still show the one that
 * lay there before. Its environment is written first, and a method's names its code. */
static bool is_filled_in(const struct language *ruby, struct remote_cache *cache, uint64_t ep,
                         uint64_t flags, uint64_t iseq)
{
    /* vm_core.h, internal/imemo.h and method.h, from 3.1 on. */
    enum {
        MAGIC_METHOD = 0x1111,
        MAGIC_RESCUE = 0x7888,
        IMEMO_MASK = 0xf01f,
        IMEMO_SVAR = 0x201a,
        SVAR_METHOD = 8,
        DEF_ISEQ = 8,
    };
    const uint64_t magic = flags >> 16 & 0x7fff;
    if (magic != MAGIC_METHOD)
        return flags & 1 && magic && (magic % MAGIC_METHOD == 0 || magic == MAGIC_RESCUE);
    uint64_t entry = word_of_env(cache, ep - 2 * WORD_SIZE);
    if ((remote_word(ruby->process, entry) & IMEMO_MASK) == IMEMO_SVAR)
        entry = remote_word(ruby->process, entry + SVAR_METHOD);
    const uint64_t definition = remote_word(ruby->process, entry + ruby_layout(ruby)->method_def);
    return remote_word(ruby->process, definition + DEF_ISEQ) == iseq;
}

static bool add_frame(struct language *ruby, struct remote_cache *cache,
                      const struct memory *frames, uint64_t cfp, bool is_innermost)
{
    const struct ruby_layout *layout = ruby_layout(ruby);
    const uint64_t ep = memory_value(frames, cfp + layout->frame.ep, WORD_SIZE);
    const uint64_t iseq = memory_value(frames, cfp + layout->frame.iseq, WORD_SIZE);
    const uint64_t pc = memory_value(frames, cfp + RUBY_FRAME_PC, WORD_SIZE);
    const uint64_t flags = layout->frame.flag
                               ? memory_value(frames, cfp + layout->frame.flag, WORD_SIZE)
                               : word_of_env(cache, ep);
    struct cached_site function;
    if ((flags & layout->magic.mask) == layout->magic.cfunc) {
        uint64_t entry = layout->frame.me
                             ? memory_value(frames, cfp + layout->frame.me, WORD_SIZE)
                             : word_of_env(cache, ep - (layout->frame.flag ? 1 : 2) * WORD_SIZE);
        /* Without its name, its native frame stands for it. */
        return !is_pointer(entry) || !language_function(ruby, entry + RUBY_C_FUNCTION, &function) ||
               language_add(ruby, &function, 0);
    }
    /* The latter is a block that is written in C. YJIT leaves the pc of a new frame unset. */
    const bool is_c_block = !pc && !is_innermost;
    if ((flags & layout->magic.mask) == layout->magic.dummy || !is_pointer(iseq) || is_c_block)
        return true;
    if (is_innermost && ruby->has_jit && !(flags & layout->magic.finish) &&
        !is_filled_in(ruby, cache, ep, flags, iseq))
        return true;
    if (!language_function(ruby, iseq, &function))
        return !pc;
    if (!ruby->build.evaluator.hot.end)
        find_evaluator(ruby, &function);
    if (!language_add(ruby, &function, is_innermost ? innermost_pc(ruby, &function, pc) : pc))
        return false;
    if (flags & layout->magic.finish)
        language_end_group(ruby);
    return true;
}

static size_t read_groups(void *state, uint64_t context)
{
    struct language *ruby = state;
    const struct ruby_layout *layout = ruby_layout(ruby);
    struct remote_cache *cache = language_begin_stack(ruby);
    struct vm_stack stack;
    if (!remote_read(ruby->process, context + layout->vm_stack, &stack, sizeof stack) ||
        !is_sound(ruby, &stack))
        return 0;
    const uint64_t end =
        stack.start + stack.words * WORD_SIZE - (layout->magic.dummy ? 0 : layout->frame.size);
    if (end - stack.cfp > (uint64_t)2 * MAX_LANGUAGE_FRAMES * layout->frame.size)
        return 0;
    uint8_t bytes[4 * KIB];
    struct memory frames = {0, bytes, 0};
    for (uint64_t cfp = stack.cfp; cfp < end; cfp += layout->frame.size) {
        if (cfp + layout->frame.size > frames.address + frames.size) {
            frames = (struct memory){cfp, bytes, MIN(end - cfp, sizeof bytes)};
            if (!remote_read(ruby->process, cfp, bytes, frames.size))
                return 0;
        }
        if (!add_frame(ruby, cache, &frames, cfp, cfp == stack.cfp))
            return 0;
    }
    return language_end_stack(ruby);
}

static const struct language_ops ruby_ops = {
    RUNTIME_RUBY,   {is_execution_context, read_groups, .add_frames = language_add_frames},
    identify,       ruby_read_function,
    ruby_read_line,
};

static enum attach_result attach(void *shared, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    return language_attach(&ruby_ops, shared, process, file, state, error);
}

/* YJIT's code has one small frame, however many methods it runs. */
static enum generated_step step(void *state, const struct memory *stack, struct walk *walk)
{
    struct language *ruby = state;
    ruby->has_jit = ruby_layout(ruby)->major >= 3;
    return generated_step_by_search(ruby->process, stack, walk,
                                    pairing_spare_walk(ruby->shared->pairing))
               ? GENERATED_STEPPED
               : GENERATED_UNKNOWN;
}

static void describe(void *state, struct buffer *out)
{
    const struct ruby_layout *layout = ruby_layout(state);
    buffer_printf(out, "Ruby %u.%u: Ruby frames with lines", layout->major, layout->minor);
}

static bool recognizes(const char *file_name)
{
    return text_after(file_name, "ruby") || text_after(file_name, "libruby");
}

const struct runtime ruby_runtime = {
    .mapping_name = "[ruby]",
    .needs_stopped_thread = true,
    .create = language_create,
    .destroy = free,
    .recognizes = recognizes,
    .marks = (const char *const[]){"rb_str_format", NULL},
    .attach = attach,
    .detach = language_detach,
    .describe = describe,
    .step = step,
    .finish = language_finish,
};
