/* .NET's frames lie on the native stack. Its code is seldom freed, so it can be read long after the
 * sample. */
#include <elf.h>

#include "compat/text.h"
#include "runtimes/dotnet/assemblies.h"
#include "runtimes/dotnet/methods.h"
#include "runtimes/dotnet/unwind_info.h"

/* What a stub pushes at most, before it jumps on. */
#define STUB_WORDS 3

static void *create(void)
{
    return NEW(struct dotnet_shared);
}

/* A distribution's own build may have no version in it, but lies in a folder that is named so. */
static unsigned read_version(const struct runtime_file *file, unsigned *minor)
{
    static const char stamp[] = "@(#)Version ";
    static const char folder[] = "/Microsoft.NETCore.App/";
    const struct memory data = runtime_find_section(file, ".data");
    const char *text = data.bytes ? memmem(data.bytes, data.size, stamp, sizeof stamp - 1) : NULL;
    const char *in_path = strstr(file->path, folder);
    char version[16] = "";
    if (in_path)
        text_copy(version, sizeof version, in_path + sizeof folder - 1);
    else if (text && (const uint8_t *)text + sizeof stamp + sizeof version < data.bytes + data.size)
        memcpy(version, text + sizeof stamp - 1, sizeof version - 1);
    char *rest;
    const unsigned major = (unsigned)strtoul(version, &rest, 10);
    *minor = *rest == '.' ? (unsigned)strtoul(rest + 1, NULL, 10) : 0;
    return major;
}

static enum attach_result attach(void *context, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    struct dotnet_shared *shared = context;
    struct runtime_symbol table;
    runtime_find_symbols(file, (const char *const[]){"g_dacTable"}, 1, &table);
    unsigned minor;
    const unsigned major = read_version(file, &minor);
    const struct clr_layout *layout = clr_layout_of(major);
    if (!layout || !table.address || file->image->machine->elf_machine != EM_X86_64) {
        error_set(error, "%s is .NET %u.%u%s, which is not supported", file->path, major, minor,
                  layout ? " for another CPU than x86-64" : "");
        return ATTACH_UNSUPPORTED;
    }
    uint64_t code_ranges = 0;
    if (!remote_read(process, table.address, &code_ranges, layout->dac_entry_size) || !code_ranges)
        return ATTACH_TOO_EARLY;
    if (layout->dac_entry_size < WORD_SIZE)
        code_ranges += file->bias;
    if (shared->process_count++ == 0)
        shared->sites = allocate_uninherited(sizeof *shared->sites);
    struct dotnet *dotnet = *state = NEW(struct dotnet);
    *dotnet = (struct dotnet){shared, process, layout, ++shared->last_serial, code_ranges, minor};
    return ATTACH_DONE;
}

static void detach(void *state)
{
    struct dotnet_shared *shared = ((struct dotnet *)state)->shared;
    dotnet_forget_assemblies(state);
    free(state);
    assert(shared->process_count > 0);
    if (--shared->process_count == 0)
        release_uninherited(shared->sites, sizeof *shared->sites);
}

static void describe(void *state, struct buffer *out)
{
    const struct dotnet *dotnet = state;
    buffer_printf(out, ".NET %u.%u: managed frames with lines, where an assembly has its PDB",
                  dotnet->layout->major, dotnet->minor);
}

/* A site's data is its rule, which is RULE_NONE outside managed code. */
static struct cached_site site_at(struct dotnet *dotnet, const struct walk_position *at,
                                  struct rule *rule)
{
    const struct runtime_process *process = dotnet->process;
    struct cached_site site = {
        site_key(process, dotnet->serial, at->registers.pc, at->is_return_address)};
    const struct cached_site *known =
        site_cache_find(dotnet->shared->sites, site.key, process->now);
    _Static_assert(sizeof *rule <= sizeof site.data, "a rule fits a site");
    if (known) {
        memcpy(rule, known->data, sizeof *rule);
        return *known;
    }
    const uint64_t address = at->registers.pc - at->is_return_address;
    struct managed_code code;
    if (!dotnet_find_code(dotnet, address, &code) || !dotnet_read_rule(dotnet, &code, at, rule))
        *rule = (struct rule){.kind = RULE_NONE};
    else if (code.method)
        dotnet_name_site(dotnet, &code, address, &site);
    memcpy(site.data, rule, sizeof *rule);
    site_cache_put(dotnet->shared->sites, site, process->now);
    return site;
}

static bool follows_call(struct dotnet *dotnet, const struct machine *machine, uint64_t pc)
{
    const struct unwinder *unwinder = dotnet->process->unwinder;
    const struct code_range *code = unwinder->find_code(unwinder->context, pc - 1);
    uint64_t target;
    if (!code || code->image)
        return code && image_call_before(code->image, pc - code->bias, &target) != NOT_A_CALL;
    struct rule rule;
    site_at(dotnet, &(struct walk_position){machine, {pc}, true}, &rule);
    return rule.kind != RULE_NONE;
}

/* Stubs, such as those that dispatch a call or mark a card for the collector, have no frames. */
static bool find_stub_rule(struct dotnet *dotnet, const struct memory *stack,
                           const struct walk_position *at, struct rule *rule)
{
    const uint64_t sp = at->registers.value[at->machine->sp];
    for (uint64_t words = 0; !at->is_return_address && words < STUB_WORDS; words++) {
        *rule = (struct rule){(int32_t)((words + 1) * WORD_SIZE), RULE_SIMPLE, at->machine->sp, -1};
        if (follows_call(dotnet, at->machine,
                         memory_value(stack, sp + words * WORD_SIZE, WORD_SIZE)))
            return true;
    }
    return false;
}

static enum generated_step step(void *state, const struct memory *stack, struct walk *walk)
{
    struct dotnet *dotnet = state;
    struct rule rule;
    struct frame frame = site_at(dotnet, &walk->position, &rule).frame;
    if (rule.kind == RULE_NONE && !find_stub_rule(dotnet, stack, &walk->position, &rule))
        return GENERATED_UNKNOWN;
    if (frame.file == FILE_ANONYMOUS)
        frame = named_frame(RUNTIME_DOTNET,
                            frame_names_add(dotnet->process->names, "(stub)", "", 0), 0);
    /* A perf map that the user has asked for keeps its say. */
    if (walk->frames[walk->count - 1].file != FIRST_RUNTIME_FILE + RUNTIME_JIT)
        walk->frames[walk->count - 1] = frame;
    return walk_step_by(walk, &rule, stack) ? GENERATED_STEPPED : GENERATED_STOPPED;
}

static bool recognizes(const char *file_name)
{
    return strcmp(file_name, "libcoreclr.so") == 0;
}

const struct runtime dotnet_runtime = {
    .mapping_name = "[dotnet]",
    .create = create,
    .destroy = free,
    .recognizes = recognizes,
    .marks = (const char *const[]){"g_dacTable", NULL},
    .attach = attach,
    .detach = detach,
    .describe = describe,
    .step = step,
};
