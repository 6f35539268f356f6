#include "agent/runtimes/hotspot/sites.h"

#include "agent/runtimes/hotspot/instructions.h"
#include "compat/clock.h"

#define STUDY_COST (8 * KIB)

void sites_clear(struct sites *sites)
{
    ARRAY_FREE(sites->all);
    ARRAY_FREE(sites->frames);
    index_free(&sites->index);
    sites->routines_read_for = NULL;
}

size_t sites_size(const struct sites *sites)
{
    return sites->all.count * (sizeof(struct site) + 2 * sizeof(struct index_slot)) +
           sites->frames.count * sizeof(struct frame);
}

/* Away from any point, the line is known only in the prologue or in a method of one line. */
static uint32_t line_without_scope(const struct site *site, const struct method *method)
{
    return site->pc < site->blob->frame_complete || method->first_line == method->last_line
               ? method->first_line
               : 0;
}

static void add_java_frames(struct sites *sites, struct site *site, const struct scope *scopes,
                            size_t count)
{
    for (size_t i = 0; i < GREATER(count, 1); i++) {
        const struct method *method =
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

static void study_method(struct sites *sites, struct site *site, const struct memory *bytes)
{
    const struct blob *blob = site->blob;
    const struct compiled_code code = {sites->blobs->changes->layout, blob, *bytes};
    uint32_t innermost = site->is_return_address ? scopes_at(&code, site->pc) : 0;
    site->is_safepoint = innermost != 0;
    if (!site->is_safepoint && site->pc >= blob->frame_complete)
        innermost = scopes_ahead(&code, site->pc);
    struct scope scopes[MAX_INLINING];
    size_t count = scopes_decode(&code, innermost, scopes);
    if (count && site->is_safepoint)
        site->call = scopes[0];
    add_java_frames(sites, site, scopes, count);
    site->has_exit = blob->frame_size > 0;
    site->exit = site->is_safepoint ? exit_of_frame(blob->frame_size)
                                    : exit_of_method(bytes, site->pc, blob->frame_size);
}

static uint32_t name_stub(struct sites *sites, const struct site *site, const struct memory *bytes)
{
    const struct host_process *host = sites->blobs->changes->host;
    const struct routine *nearest = NULL;
    if (site->blob->frame_size)
        return site->blob->function;
    ARRAY_EACH (routine, *sites->routines) {
        if (!heap_at(sites->blobs->changes, routine->entry) &&
            sites->routines_read_for != site->blob)
            routine->entry = read_word(host, routine->variable);
        if (routine->entry >= site->blob->code && routine->entry <= site->pc &&
            (!nearest || routine->entry > nearest->entry))
            nearest = routine;
    }
    sites->routines_read_for = site->blob;
    return nearest && routine_reaches(bytes, nearest->entry, site->pc)
               ? frame_names_add(host->names, nearest->name, "", 0)
               : site->blob->function;
}

static void study_stub(struct sites *sites, struct site *site, const struct memory *bytes)
{
    uint32_t function = site->blob->function;
    if (site->blob->kind == BLOB_STUBS) {
        function = name_stub(sites, site, bytes);
        site->has_exit = exit_of_stub(bytes, site->pc, &site->exit);
    } else if (site->blob->kind == BLOB_ADAPTERS) {
        site->has_exit = true;
        site->exit = exit_of_adapter(bytes, site->pc);
    }
    ARRAY_PUSH(sites->frames, java_frame(function, 0));
}

static bool study(struct sites *sites, struct site *site)
{
    struct changes *changes = sites->blobs->changes;
    if (changes_afford(changes, STUDY_COST))
        site->blob = blobs_find(sites->blobs, site->pc - site->is_return_address);
    struct memory bytes = site->blob ? blobs_bytes(sites->blobs, site->blob) : (struct memory){0};
    if (!bytes.size)
        return false;
    site->first_frame = (uint32_t)sites->frames.count;
    if (site->blob->kind == BLOB_METHOD)
        study_method(sites, site, &bytes);
    else
        study_stub(sites, site, &bytes);
    site->frame_count = (uint32_t)sites->frames.count - site->first_frame;
    site->is_plausible =
        !site->is_return_address || site->is_safepoint || follows_call(&bytes, site->pc);
    /* With the allowance spent, some of its methods may have gone unread. */
    return changes->allowance >= STUDY_COST;
}

const struct site *sites_get(struct sites *sites, uint64_t pc, bool is_return_address)
{
    if (!sites->blobs->changes->is_readable)
        return NULL;
    uint64_t hash = hash_mix(is_return_address, pc);
    struct site *known = NULL;
    INDEX_EACH_MATCH (match, &sites->index, hash) {
        struct site *site = &sites->all.items[match.id];
        if (site->pc == pc && site->is_return_address == is_return_address) {
            known = site;
            break;
        }
    }
    if (known && blob_is_there(sites->blobs, known->blob))
        return known;
    struct site site = {.pc = pc, .is_return_address = is_return_address};
    if (!study(sites, &site))
        return NULL;
    if (known) {
        *known = site;
        return known;
    }
    index_insert(&sites->index, hash, (uint32_t)sites->all.count);
    ARRAY_PUSH(sites->all, site);
    return &sites->all.items[sites->all.count - 1];
}
