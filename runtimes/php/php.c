/* PHP's frames are a chain of zend_execute_data, which execute_ex runs. Source files that this
 * cites are PHP's own. */
#include <elf.h>
#include <stdio.h>

#include "compat/text.h"
#include "runtimes/generated.h"
#include "runtimes/language.h"
#include "runtimes/php/layout.h"

#define MAX_STEPS (2 * MAX_LANGUAGE_FRAMES)
#define MAX_DELEGATIONS 64
#define USUAL_STRING 128

/* In a build's data. */
enum {
    CURRENT_FRAME_AT /* 0 in a thread-safe build */
};

/* In a function's data. */
enum {
    OPCODES, /* 0 for an internal function */
    OPCODES_SIZE,
    IS_FIBER_BOTTOM,
};

static const struct php_layout *layout_of(const struct language *php)
{
    return php->build.layout;
}

static bool is_php5(const struct language *php)
{
    return layout_of(php)->major == 5;
}

static enum attach_result identify(const struct runtime_process *process,
                                   const struct runtime_file *file, struct language_build *build,
                                   struct error *error)
{
    (void)process;
    static const char *const names[] = {"execute_ex", "executor_globals", "execute"};
    struct runtime_symbol symbols[COUNT_OF(names)];
    runtime_find_symbols(file, names, COUNT_OF(names), symbols);
    const char *version = runtime_find_text(file, "X-Powered-By: PHP/");
    if (!version)
        return ATTACH_NOT_MINE;
    char *rest;
    unsigned major = (unsigned)strtoul(version, &rest, 10);
    unsigned minor = *rest == '.' ? (unsigned)strtoul(rest + 1, NULL, 10) : 0;
    const struct php_layout *layout = php_layout_of(major, minor);
    /* Before 5.5 the evaluator had another name. */
    const struct runtime_symbol evaluator = symbols[symbols[0].address ? 0 : 2];
    if (!layout || !evaluator.address || (major == 5 && !symbols[1].address) ||
        file->image->machine->word_size != WORD_SIZE) {
        error_set(error, "%s is PHP %u.%u%s, which is not supported", file->path, major, minor,
                  layout ? " for 32 bits, for threads or without symbols" : "");
        return ATTACH_UNSUPPORTED;
    }
    build->layout = layout;
    build->evaluator = evaluator_locate(file, evaluator);
    if (symbols[1].address)
        build->data[CURRENT_FRAME_AT] =
            symbols[1].address - file->bias + layout->current_execute_data;
    return ATTACH_DONE;
}

static bool read_string(const struct language *php, uint64_t address, char out[MAX_NAME_LENGTH])
{
    if (is_php5(php))
        return remote_string(php->process, address, out, MAX_NAME_LENGTH);
    uint8_t bytes[PHP_STRING_VAL + USUAL_STRING];
    struct memory string = {
        0, bytes,
        is_pointer(address) ? remote_read_some(php->process, address, bytes, sizeof bytes) : 0};
    uint64_t length = memory_value(&string, PHP_STRING_LEN, WORD_SIZE);
    if (string.size < PHP_STRING_VAL)
        return false;
    if (length > string.size - PHP_STRING_VAL)
        return language_read_text(php, address + PHP_STRING_VAL, length, out);
    memcpy(out, bytes + PHP_STRING_VAL, length);
    out[length] = '\0';
    return true;
}

static bool read_function(struct language *php, uint64_t code, struct cached_site *site)
{
    const struct php_layout *layout = layout_of(php);
    struct remote_object function;
    /* An internal function is smaller, and may end its page. */
    function.size = remote_read_some(php->process, code, function.bytes, layout->line_start + 4U);
    const uint8_t type = field_u8(&function, 0);
    const uint64_t name_at = field_u64(&function, PHP_FUNCTION_NAME);
    const uint64_t scope = name_at ? field_u64(&function, PHP_FUNCTION_SCOPE) : 0;
    char class[MAX_NAME_LENGTH] = "", name[MAX_NAME_LENGTH] = "{main}", file[MAX_NAME_LENGTH] = "";
    if ((type != PHP_INTERNAL_FUNCTION && type != PHP_USER_FUNCTION && type != PHP_EVAL_CODE) ||
        (name_at && !read_string(php, name_at, name)) ||
        (scope && !read_string(php, remote_word(php->process, scope + PHP_CLASS_NAME), class)))
        return false;
    uint32_t start_line = 0;
    if (type == PHP_INTERNAL_FUNCTION) {
        site->data[IS_FIBER_BOTTOM] = !name_at;
    } else if (read_string(php, field_u64(&function, layout->filename), file)) {
        start_line = field_u32(&function, layout->line_start);
        site->data[OPCODES] = field_u64(&function, layout->opcodes);
        site->data[OPCODES_SIZE] = (uint64_t)field_u32(&function, layout->last) * layout->op_size;
        /* Only opcache, whose code has no count of references, keeps it past the request. A closure
         * and a script's top level are copies in the request's own memory even then. */
        site->is_fleeting =
            field_u64(&function, layout->refcount) || !name_at || strstr(name, "{closure");
    } else {
        return false;
    }
    char whole[2 * MAX_NAME_LENGTH + 2];
    snprintf(whole, sizeof whole, "%s%s%s", class, scope ? "::" : "", name);
    site->frame = language_name(php, whole, file, start_line);
    return true;
}

static bool is_opline_of(const struct language *php, const struct cached_site *function,
                         uint64_t address)
{
    uint64_t offset = address - function->data[OPCODES];
    return offset < function->data[OPCODES_SIZE] && offset % layout_of(php)->op_size == 0;
}

static uint32_t read_line(struct language *php, const struct cached_site *function, uint64_t opline)
{
    uint32_t line;
    return is_opline_of(php, function, opline) &&
                   remote_read(php->process, opline + layout_of(php)->op_lineno, &line, sizeof line)
               ? line
               : 0;
}

/* gcc's builds keep the frame and its opline in two registers, and store the second only before a
 * call (Zend/zend_execute.c). */
static uint64_t reserved_register(const struct language *php, bool is_opline)
{
    const struct evaluator_call *call = php->interpreter.innermost_call;
    unsigned number = (MAX_REGISTERS > 17 ? 27 : 14) + is_opline;
    return call && number < call->register_count ? call->words[number] : 0;
}

/* A frame with no function stands for the generators that delegate to the running one by `yield
 * from`: see zend_generator_check_placeholder_frame. */
static bool add_delegators(struct language *php, uint64_t generator)
{
    const struct php_layout *layout = layout_of(php);
    uint64_t frames[MAX_DELEGATIONS];
    size_t count = 0;
    for (uint64_t parent;
         is_pointer(generator) && count < COUNT_OF(frames) &&
         (parent = remote_word(php->process, generator + layout->generator_parent));
         generator = parent)
        frames[count++] = remote_word(php->process, generator + layout->generator_frame);
    struct remote_object frame;
    struct cached_site function;
    while (count--)
        if (!remote_object_read(php->process, frames[count], PHP_FRAME_THIS, &frame) ||
            !language_function(php, field_u64(&frame, PHP_FRAME_FUNC), &function) ||
            !language_add(php, &function, field_u64(&frame, PHP_FRAME_OPLINE)))
            return false;
    return true;
}

static bool add_frame(struct language *php, const struct memory *bytes, uint64_t frame,
                      bool is_innermost, struct cached_site *function)
{
    uint64_t code = memory_value(bytes, frame + PHP_FRAME_FUNC, WORD_SIZE);
    uint64_t opline = memory_value(bytes, frame + PHP_FRAME_OPLINE, WORD_SIZE);
    *function = (struct cached_site){0};
    /* Before 8.1 zend_call_function puts in such frames too, with no object. */
    if (!code)
        return !memory_value(bytes, frame + PHP_FRAME_CALL_INFO, 1) ||
               add_delegators(php, memory_value(bytes, frame + PHP_FRAME_THIS, WORD_SIZE));
    if (!language_function(php, code, function))
        return false;
    /* Another function may have taken the place of a request's copy of an inherited method. */
    if (function->data[OPCODES] && !is_opline_of(php, function, opline) &&
        !language_reread_function(php, code, function))
        return false;
    if (is_innermost && is_opline_of(php, function, reserved_register(php, true)))
        opline = reserved_register(php, true);
    return function->data[IS_FIBER_BOTTOM] ||
           language_add(php, function, function->data[OPCODES] ? opline : 0);
}

/* Only PHP's own code has frames here. An internal function shows as what such a frame is calling,
 * or as the callee of a frame without code, which zend_call_function makes. */
static size_t read_groups_of_php5(struct language *php, uint64_t frame)
{
    const struct php_layout *layout = layout_of(php);
    struct remote_cache *cache = language_begin_stack(php);
    bool may_be_in_c = true;
    for (size_t steps = 0; frame; steps++) {
        const struct memory *bytes = steps < MAX_STEPS && is_pointer(frame)
                                         ? remote_cache_get(cache, frame, layout->nested + 1U)
                                         : NULL;
        if (!bytes)
            return 0;
        const uint64_t called = memory_value(bytes, frame + PHP5_FRAME_CALLED, WORD_SIZE);
        const uint64_t code = memory_value(bytes, frame + layout->op_array, WORD_SIZE);
        struct cached_site function;
        if (may_be_in_c && called != code && language_function(php, called, &function) &&
            !function.data[OPCODES] && !language_add(php, &function, 0))
            return 0;
        if (code && !(language_function(php, code, &function) &&
                      language_add(php, &function,
                                   memory_value(bytes, frame + PHP_FRAME_OPLINE, WORD_SIZE))))
            return 0;
        may_be_in_c = !code || !memory_value(bytes, frame + layout->nested, 1);
        if (code && may_be_in_c)
            language_end_group(php);
        frame = memory_value(bytes, frame + layout->prev_execute_data, WORD_SIZE);
    }
    return language_end_stack(php);
}

static size_t read_groups(void *state, uint64_t current_frame_at)
{
    struct language *php = state;
    if (is_php5(php))
        return read_groups_of_php5(php, remote_word(php->process, current_frame_at));
    const struct php_layout *layout = layout_of(php);
    struct remote_cache *cache = language_begin_stack(php);
    uint64_t frame = php->build.data[CURRENT_FRAME_AT] ? remote_word(php->process, current_frame_at)
                                                       : reserved_register(php, false);
    size_t groups = 0, own_groups = SIZE_MAX;
    for (size_t steps = 0; frame; steps++) {
        const struct memory *bytes =
            steps < MAX_STEPS && is_pointer(frame)
                ? remote_cache_get(cache, frame, layout->prev_execute_data + WORD_SIZE)
                : NULL;
        struct cached_site function;
        if (!bytes || !add_frame(php, bytes, frame, steps == 0, &function))
            return 0;
        uint64_t call_info = memory_value(bytes, frame + PHP_FRAME_CALL_INFO, 4);
        if (function.data[OPCODES] && call_info >> layout->call_top_bit & 1)
            groups = language_end_group(php);
        if (function.data[IS_FIBER_BOTTOM])
            own_groups = MIN(own_groups, groups);
        frame = memory_value(bytes, frame + layout->prev_execute_data, WORD_SIZE);
    }
    php->interpreter.foreign_groups = own_groups ? groups - MIN(own_groups, groups) : 0;
    return language_end_stack(php);
}

static bool is_no_thread_state(void *state, uint64_t address)
{
    (void)state;
    (void)address;
    return false;
}

static const struct language_ops php_ops = {
    RUNTIME_PHP, {is_no_thread_state, read_groups, .add_frames = language_add_frames},
    identify,    read_function,
    read_line,
};

static enum attach_result attach(void *shared, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    enum attach_result result = language_attach(&php_ops, shared, process, file, state, error);
    struct language *php = result == ATTACH_DONE ? *state : NULL;
    if (php)
        php->interpreter.only_thread_state = php->bias + (php->build.data[CURRENT_FRAME_AT] ?: 1);
    return result;
}

/* execute_ex jumps to the JIT's code, which runs in its frame with at most a few more words. That
 * of PCRE is called. */
static enum generated_step step(void *state, const struct memory *stack, struct walk *walk)
{
    static const uint8_t extra_sizes[] = {0, 16, 8, 48, 40, 32};
    struct language *php = state;
    struct walk *trial = pairing_spare_walk(php->shared->pairing);
    const struct code_span hot = php->build.evaluator.hot;
    for (size_t i = 0; i < COUNT_OF(extra_sizes); i++) {
        struct walk_position inside = walk->position;
        inside.registers.pc = php->bias + hot.start + (hot.end - hot.start) / 2;
        inside.registers.value[inside.machine->sp] += extra_sizes[i];
        inside.is_return_address = false;
        if (generated_leads_on(php->process, &inside, stack, trial)) {
            walk->position = inside;
            walk->count -= walk->frames[walk->count - 1].file == FILE_ANONYMOUS;
            return GENERATED_STEPPED;
        }
    }
    return generated_step_by_search(php->process, stack, walk, trial) ? GENERATED_STEPPED
                                                                      : GENERATED_UNKNOWN;
}

static void describe(void *state, struct buffer *out)
{
    const struct php_layout *layout = layout_of(state);
    buffer_printf(out, "PHP %u.%u: PHP frames with lines", layout->major, layout->minor);
}

static bool recognizes(const char *file_name)
{
    return text_after(file_name, "php") || text_after(file_name, "libphp");
}

const struct runtime php_runtime = {
    .mapping_name = "[php]",
    .needs_stopped_thread = true,
    .create = language_create,
    .destroy = free,
    .recognizes = recognizes,
    .marks = (const char *const[]){"php_module_startup", NULL},
    .attach = attach,
    .detach = language_detach,
    .describe = describe,
    .step = step,
    .finish = language_finish,
};
