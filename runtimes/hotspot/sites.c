#include "runtimes/hotspot/sites.h"

#include "compat/clock.h"

#define ANALYSIS_COST (8 * KIB)
#define MAX_ROUTINE_SIZE (16 * KIB)

void sites_clear(struct jvm_sites *sites)
{
    ARRAY_FREE(sites->all);
    ARRAY_FREE(sites->frames);
    index_free(&sites->index);
    sites->routines_read_for = NULL;
}

size_t sites_size(const struct jvm_sites *sites)
{
    return sites->all.count * (sizeof(struct jvm_site) + 2 * sizeof(struct index_slot)) +
           sites->frames.count * sizeof(struct frame);
}

static const struct jvm_machine *machine_of(const struct jvm_sites *sites)
{
    return sites->blobs->changes->layout->machine;
}

/* Away from any PcDesc, the line is known only in the prologue or in a method of one line. */
static uint32_t line_without_scope(const struct jvm_site *site, const struct java_method *method)
{
    return site->pc < site->blob->frame_complete || method->first_line == method->last_line
               ? method->first_line
               : 0;
}

static void add_java_frames(struct jvm_sites *sites, struct jvm_site *site,
                            const struct java_scope *scopes, size_t count)
{
    for (size_t i = 0; i < MAX(count, 1); i++) {
        const struct java_method *method =
            methods_get(sites->methods, count ? scopes[i].method : site->blob->method);
        if (!method) {
            ARRAY_PUSH(sites->frames, java_frame(NO_FUNCTION, 0));
            site->name_symbol = 0;
            continue;
        }
        if (!method_is_sure(sites->methods, method))
            site->sure_from = monotonic_ns();
        site->name_symbol = method->name_symbol;
        uint32_t line =
            count ? method_line(method, scopes[i].bci) : line_without_scope(site, method);
        ARRAY_PUSH(sites->frames, java_frame(method->function, line));
    }
}

static void analyze_method(struct jvm_sites *sites, struct jvm_site *site,
                           const struct memory *bytes)
{
    const struct code_blob *blob = site->blob;
    const struct compiled_code code = {sites->blobs->changes->layout, blob, *bytes};
    uint32_t innermost = site->is_return_address ? scopes_at(&code, site->pc) : 0;
    site->is_safepoint = innermost != 0;
    if (!site->is_safepoint && site->pc >= blob->frame_complete)
        innermost = scopes_ahead(&code, site->pc);
    struct java_scope scopes[MAX_INLINING];
    size_t count = scopes_decode(&code, innermost, scopes);
    if (count && site->is_safepoint)
        site->call = scopes[0];
    add_java_frames(sites, site, scopes, count);
    site->has_exit = blob->frame_size > 0;
    site->exit = site->is_safepoint
                     ? machine_of(sites)->exit_of_frame(blob->frame_size)
                     : machine_of(sites)->exit_of_method(bytes, site->pc, blob->frame_size);
}

/* Whether pc lies in the routine that starts at `entry`. A routine ends at the first dead end that
 * none of its branches leads beyond. */
static bool routine_reaches(const struct jvm_machine *machine, const struct memory *code,
                            uint64_t entry, uint64_t pc)
{
    uint64_t furthest = entry;
    if (pc - entry > MAX_ROUTINE_SIZE)
        return false;
    for (uint64_t at = entry; at < pc;) {
        struct instruction_flow it = machine->flow_at(code, at);
        if ((it.flow == FLOW_BRANCHES || it.flow == FLOW_JUMPS) &&
            it.target - entry < MAX_ROUTINE_SIZE)
            furthest = MAX(furthest, it.target);
        if (!it.next || (it.flow >= FLOW_JUMPS && furthest < it.next))
            return false;
        at = it.next;
    }
    return true;
}

static uint32_t name_stub(struct jvm_sites *sites, const struct jvm_site *site,
                          const struct memory *bytes)
{
    const struct runtime_process *process = sites->blobs->changes->process;
    const struct stub_routine *nearest = NULL;
    if (site->blob->frame_size)
        return site->blob->function;
    ARRAY_EACH (routine, *sites->routines) {
        if (!heap_at(sites->blobs->changes, routine->entry) &&
            sites->routines_read_for != site->blob)
            routine->entry = remote_word(process, routine->variable);
        if (routine->entry >= site->blob->code && routine->entry <= site->pc &&
            (!nearest || routine->entry > nearest->entry))
            nearest = routine;
    }
    sites->routines_read_for = site->blob;
    return nearest && routine_reaches(machine_of(sites), bytes, nearest->entry, site->pc)
               ? frame_names_add(process->names, nearest->name, "", 0)
               : site->blob->function;
}

static void analyze_stub(struct jvm_sites *sites, struct jvm_site *site, const struct memory *bytes)
{
    uint32_t function = site->blob->function;
    if (site->blob->kind == BLOB_STUBS) {
        function = name_stub(sites, site, bytes);
        site->has_exit = machine_of(sites)->exit_of_stub(bytes, site->pc, &site->exit);
    } else if (site->blob->kind == BLOB_ADAPTERS) {
        site->has_exit = true;
        site->exit = machine_of(sites)->exit_of_adapter(bytes, site->pc);
    }
    ARRAY_PUSH(sites->frames, java_frame(function, 0));
}

static bool analyze(struct jvm_sites *sites, struct jvm_site *site)
{
    struct jvm_changes *changes = sites->blobs->changes;
    if (changes_spend(changes, ANALYSIS_COST))
        site->blob = blobs_find(sites->blobs, site->pc - site->is_return_address);
    struct memory bytes = site->blob ? blobs_bytes(sites->blobs, site->blob) : (struct memory){0};
    if (!bytes.size)
        return false;
    site->first_frame = (uint32_t)sites->frames.count;
    if (site->blob->kind == BLOB_METHOD)
        analyze_method(sites, site, &bytes);
    else
        analyze_stub(sites, site, &bytes);
    site->frame_count = (uint32_t)sites->frames.count - site->first_frame;
    assert(site->frame_count > 0);
    site->is_plausible = !site->is_return_address || site->is_safepoint ||
                         machine_of(sites)->follows_call(&bytes, site->pc);
    /* With the budget spent, some of its methods may have gone unread. */
    return changes->read_budget >= ANALYSIS_COST;
}

const struct jvm_site *sites_get(struct jvm_sites *sites, uint64_t pc, bool is_return_address)
{
    if (!sites->blobs->changes->is_readable)
        return NULL;
    uint64_t hash = hash_mix(is_return_address, pc);
    struct jvm_site *known = NULL;
    INDEX_EACH_MATCH (match, &sites->index, hash) {
        struct jvm_site *site = &sites->all.items[match.id];
        if (site->pc == pc && site->is_return_address == is_return_address) {
            known = site;
            break;
        }
    }
    if (known && blob_is_there(sites->blobs, known->blob))
        return known;
    struct jvm_site site = {.pc = pc, .is_return_address = is_return_address};
    if (!analyze(sites, &site))
        return NULL;
    if (known) {
        *known = site;
        return known;
    }
    index_insert(&sites->index, hash, (uint32_t)sites->all.count);
    ARRAY_PUSH(sites->all, site);
    return &sites->all.items[sites->all.count - 1];
}
