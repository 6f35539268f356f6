/* Perl's calls are among the entries of its context stacks, which Perl_runops_standard runs. Source
 * files that this cites are Perl's own. */
#include <stdio.h>

#include "compat/text.h"
#include "runtimes/language.h"
#include "runtimes/perl/layout.h"

#define MAX_CONTEXTS (8 * MAX_LANGUAGE_FRAMES)
#define SEARCHED_VARIABLES 256
#define USUAL_KEY 64

/* In a build's data. Without threads they are globals, and with them offsets in an interpreter. */
enum {
    CURCOP,
    CURSTACKINFO,
    IS_THREADED
};

/* Code that is in no sub goes by a statement's address, with one of these added. */
enum {
    IN_MAIN = 1,
    IN_EVAL = 2,
    IN_FORMAT = 3,
    PLACE_MASK = 7
};

static const struct perl_layout *layout_of(const struct language *perl)
{
    return perl->build.layout;
}

static enum attach_result identify(const struct runtime_process *process,
                                   const struct runtime_file *file, struct language_build *build,
                                   struct error *error)
{
    enum {
        RUNOPS,
        DEBUG_RUNOPS,
        MINOR,
        GLOBAL_COP,
        GLOBAL_STACKINFO,
        SINCE_10,
        SINCE_12,
        SINCE_14,
        SYMBOL_COUNT
    };
    static const char *const names[] = {"Perl_runops_standard", "Perl_runops_debug",
                                        "PL_version",           "PL_curcop",
                                        "PL_curstackinfo",      "Perl_mro_get_linear_isa",
                                        "PL_keyword_plugin",    "Perl_cv_get_call_checker"};
    struct runtime_symbol symbols[SYMBOL_COUNT];
    runtime_find_symbols(file, names, SYMBOL_COUNT, symbols);
    uint8_t minor = 8;
    for (int newer = SINCE_10; newer <= SINCE_14 && symbols[newer].address; newer++)
        minor += 2;
    if (!symbols[RUNOPS].address)
        return ATTACH_NOT_MINE;
    if (symbols[MINOR].address && !remote_read(process, symbols[MINOR].address, &minor, 1))
        return ATTACH_TOO_EARLY;
    build->layout = file->image->machine->word_size == WORD_SIZE ? perl_layout_of(minor) : NULL;
    if (!build->layout) {
        error_set(error, "%s is Perl 5.%u%s, which is not supported", file->path, minor,
                  perl_layout_of(minor) ? " for 32 bits"
                  : minor == 8          ? " or older"
                                        : "");
        return ATTACH_UNSUPPORTED;
    }
    build->evaluator.hot = evaluator_locate(file, symbols[RUNOPS]).hot;
    if (symbols[DEBUG_RUNOPS].address)
        build->evaluator.cold = evaluator_locate(file, symbols[DEBUG_RUNOPS]).hot;
    build->data[IS_THREADED] = !symbols[GLOBAL_COP].address;
    if (symbols[GLOBAL_COP].address) {
        build->data[CURCOP] = symbols[GLOBAL_COP].address - file->bias;
        build->data[CURSTACKINFO] = symbols[GLOBAL_STACKINFO].address - file->bias;
    }
    return ATTACH_DONE;
}

/* Their place depends on how Perl was configured. But curcop, curstack and curstackinfo are always
 * neighbours (intrpvar.h), and the last leads to the second. */
static void find_variables(struct language *perl, uint64_t interpreter)
{
    uint64_t words[SEARCHED_VARIABLES];
    size_t count = remote_read_some(perl->process, interpreter, words, sizeof words) / WORD_SIZE;
    for (size_t at = 0; at + 2 < count; at++) {
        if (!is_pointer(words[at]) || !is_pointer(words[at + 1]) || !is_pointer(words[at + 2]) ||
            remote_word(perl->process, words[at + 2] + PERL_SI_STACK) != words[at + 1] ||
            remote_word(perl->process, words[at + 1] + PERL_SV_ARRAY) !=
                words[PERL_STACK_BASE / WORD_SIZE])
            continue;
        perl->build.data[CURCOP] = at * WORD_SIZE;
        perl->build.data[CURSTACKINFO] = (at + 2) * WORD_SIZE;
        language_remember_build(perl);
        return;
    }
}

static bool is_interpreter(void *state, uint64_t address)
{
    struct language *perl = state;
    const struct evaluator_call *call = perl->interpreter.innermost_call;
    struct remote_object head;
    /* Another thread's will not do. */
    if ((call && !call->lacks_registers && !evaluator_call_holds(call, address)) ||
        !remote_object_read(perl->process, address, PERL_STACK_MAX + WORD_SIZE, &head))
        return false;
    uint64_t base = field_u64(&head, PERL_STACK_BASE);
    uint64_t size = field_u64(&head, PERL_STACK_MAX) - base;
    if (!is_pointer(base) || !size || size >> 40 || field_u64(&head, PERL_STACK_SP) - base > size)
        return false;
    if (!perl->build.data[CURSTACKINFO])
        find_variables(perl, address);
    return perl->build.data[CURSTACKINFO] != 0;
}

static bool read_key(const struct language *perl, uint64_t hek, char out[MAX_NAME_LENGTH])
{
    uint8_t bytes[PERL_HEK_KEY + USUAL_KEY];
    struct memory key = {
        0, bytes, is_pointer(hek) ? remote_read_some(perl->process, hek, bytes, sizeof bytes) : 0};
    uint64_t length = memory_value(&key, PERL_HEK_LEN, 4);
    if (key.size < PERL_HEK_KEY)
        return false;
    if (length > key.size - PERL_HEK_KEY)
        return language_read_text(perl, hek + PERL_HEK_KEY, length, out);
    memcpy(out, bytes + PERL_HEK_KEY, length);
    out[length] = '\0';
    return true;
}

static bool read_stash_name(const struct language *perl, uint64_t stash, char out[MAX_NAME_LENGTH])
{
    const struct perl_layout *layout = layout_of(perl);
    struct remote_object head, aux;
    if (!remote_object_read(perl->process, stash, PERL_SV_ARRAY + WORD_SIZE, &head))
        return false;
    uint64_t body = field_u64(&head, PERL_SV_ANY);
    uint64_t aux_at = layout->hv_aux
                          ? body + layout->hv_aux
                          : field_u64(&head, PERL_SV_ARRAY) +
                                (remote_word(perl->process, body + layout->hv_max) + 1) * WORD_SIZE;
    remote_object_read(perl->process, aux_at, layout->hv_name_count + WORD_SIZE, &aux);
    uint64_t name = field_u64(&aux, 0);
    bool has_many = layout->hv_name_count && field_u32(&aux, layout->hv_name_count);
    return read_key(perl, has_many ? remote_word(perl->process, name) : name, out);
}

static bool read_glob(const struct language *perl, uint64_t gv, char name[MAX_NAME_LENGTH],
                      uint64_t *stash)
{
    const struct perl_layout *layout = layout_of(perl);
    struct remote_object body;
    remote_object_read(perl->process, remote_word(perl->process, gv),
                       MAX(layout->gv_name, layout->gv_stash) + WORD_SIZE, &body);
    *stash = field_u64(&body, layout->gv_stash);
    return read_key(perl, field_u64(&body, layout->gv_name), name);
}

static bool read_sub(struct language *perl, uint64_t cv, struct cached_site *site)
{
    const struct perl_layout *layout = layout_of(perl);
    struct remote_object head, body;
    if (!remote_object_read(perl->process, cv, PERL_SV_ARRAY, &head) ||
        field_u8(&head, PERL_SV_FLAGS) != layout->cv.type ||
        !remote_object_read(perl->process, field_u64(&head, PERL_SV_ANY), layout->cv.flags + 4U,
                            &body))
        return false;
    char name[MAX_NAME_LENGTH], package[MAX_NAME_LENGTH], file[MAX_NAME_LENGTH];
    uint64_t stash = field_u64(&body, layout->cv.stash);
    uint64_t gv = field_u64(&body, layout->cv.gv);
    bool has_own_name =
        layout->cv.named_bit && field_u32(&body, layout->cv.flags) >> layout->cv.named_bit & 1;
    if (!(has_own_name ? read_key(perl, gv, name) : read_glob(perl, gv, name, &stash)))
        return false;
    bool has_package = read_stash_name(perl, stash, package);
    char whole[2 * MAX_NAME_LENGTH + 2];
    snprintf(whole, sizeof whole, "%s%s%s", has_package ? package : "", has_package ? "::" : "",
             name);
    remote_string(perl->process, field_u64(&body, layout->cv.file), file, sizeof file);
    site->frame = language_name(perl, whole, file, 0);
    site->is_fleeting = strcmp(name, "__ANON__") == 0;
    return true;
}

static bool read_function(struct language *perl, uint64_t code, struct cached_site *site)
{
    static const char *const names[PLACE_MASK + 1] = {
        [IN_MAIN] = "(main)", [IN_EVAL] = "(eval)", [IN_FORMAT] = "(format)"};
    const char *name = names[code & PLACE_MASK];
    if (!name)
        return read_sub(perl, code, site);
    uint64_t file_at =
        remote_word(perl->process, (code & ~(uint64_t)PLACE_MASK) + layout_of(perl)->cop_file);
    char file[MAX_NAME_LENGTH] = "";
    uint64_t stash;
    if (perl->build.data[IS_THREADED])
        remote_string(perl->process, file_at, file, sizeof file);
    else
        read_glob(perl, file_at, file, &stash);
    /* Each eval of a string has a number of its own, which would keep profiles from merging. */
    const char *path = text_after(file, "_<") ?: file;
    site->frame = language_name(perl, name, text_after(path, "(eval ") ? "(eval)" : path, 0);
    site->is_fleeting = (code & PLACE_MASK) != IN_MAIN;
    return true;
}

static uint32_t read_line(struct language *perl, const struct cached_site *function, uint64_t cop)
{
    (void)function;
    uint32_t line;
    return remote_read(perl->process, cop + layout_of(perl)->cop_line, &line, sizeof line) ? line
                                                                                           : 0;
}

struct context_walk {
    struct language *perl;
    struct remote_cache *cache;
    uint64_t cop; /* where the next frame stands */
    size_t steps;
};

static bool add_context(struct context_walk *walk, uint64_t cx, bool is_outermost)
{
    struct language *perl = walk->perl;
    const struct perl_layout *layout = layout_of(perl);
    const struct memory *bytes = remote_cache_get(walk->cache, cx, layout->cx.size);
    if (!bytes)
        return false;
    const uint64_t flags = memory_value(bytes, cx, 2);
    const uint64_t type = flags & layout->cx.type_mask;
    const uint64_t caller = memory_value(bytes, cx + layout->cx.oldcop, WORD_SIZE);
    /* Every kind of call has it in the same place. One from C returns to no op. */
    const bool is_from_c = !memory_value(bytes, cx + layout->cx.retop, WORD_SIZE);
    uint64_t code = type == layout->cx.sub      ? memory_value(bytes, cx + layout->cx.cv, WORD_SIZE)
                    : type == layout->cx.format ? walk->cop + IN_FORMAT
                    : type == layout->cx.eval && !(flags & layout->cx.eval_block)
                        ? walk->cop + IN_EVAL
                        : 0;
    struct cached_site function;
    if (!code)
        return true;
    /* The innermost may be half made. */
    if (!language_function(perl, code, &function))
        return walk->steps == 1;
    /* A sub that has yet to reach its first statement has no line. */
    if (!language_add(perl, &function, walk->steps == 1 && walk->cop == caller ? 0 : walk->cop))
        return false;
    walk->cop = caller;
    if (is_from_c && !is_outermost)
        language_end_group(perl);
    return true;
}

/* A callback from C gets a context stack of its own, and mostly a call of the evaluator. */
static size_t read_groups(void *state, uint64_t interpreter)
{
    struct language *perl = state;
    const struct perl_layout *layout = layout_of(perl);
    const uint64_t base = perl->build.data[IS_THREADED] ? interpreter : perl->bias;
    struct context_walk walk = {perl, language_begin_stack(perl),
                                remote_word(perl->process, base + perl->build.data[CURCOP])};
    uint64_t info_at = remote_word(perl->process, base + perl->build.data[CURSTACKINFO]);
    for (struct remote_object info; info_at; info_at = field_u64(&info, PERL_SI_PREV)) {
        if (!remote_object_read(perl->process, info_at, layout->si_cxix + 4U, &info))
            return 0;
        const bool is_main = !field_u64(&info, PERL_SI_PREV);
        for (int32_t at = (int32_t)field_u32(&info, layout->si_cxix); at >= 0; at--)
            if (++walk.steps > MAX_CONTEXTS ||
                !add_context(&walk,
                             field_u64(&info, PERL_SI_CXSTACK) + (uint64_t)at * layout->cx.size,
                             at == 0 && !is_main))
                return 0;
        if (!is_main && language_end_group(perl) == MAX_LANGUAGE_FRAMES)
            return 0;
    }
    struct cached_site function;
    return is_pointer(walk.cop) && language_function(perl, walk.cop + IN_MAIN, &function) &&
                   language_add(perl, &function, walk.cop)
               ? language_end_group(perl)
               : 0;
}

static const struct language_ops perl_ops = {
    RUNTIME_PERL, {is_interpreter, read_groups, .add_frames = language_add_frames},
    identify,     read_function,
    read_line,
};

static enum attach_result attach(void *shared, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    enum attach_result result = language_attach(&perl_ops, shared, process, file, state, error);
    struct language *perl = result == ATTACH_DONE ? *state : NULL;
    if (perl && !perl->build.data[IS_THREADED])
        perl->interpreter.only_thread_state = perl->bias + perl->build.data[CURSTACKINFO];
    return result;
}

static void describe(void *state, struct buffer *out)
{
    buffer_printf(out, "Perl 5.%u: Perl frames with lines", layout_of(state)->minor);
}

static bool recognizes(const char *file_name)
{
    return text_after(file_name, "perl") || text_after(file_name, "libperl");
}

const struct runtime perl_runtime = {
    .mapping_name = "[perl]",
    .needs_stopped_thread = true,
    .create = language_create,
    .destroy = free,
    .recognizes = recognizes,
    .marks = (const char *const[]){"perl_destruct", NULL},
    .attach = attach,
    .detach = language_detach,
    .describe = describe,
    .finish = language_finish,
};
