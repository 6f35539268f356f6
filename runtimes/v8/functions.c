#include "runtimes/v8/functions.h"

#include "compat/text.h"
#include "runtimes/v8/heap.h"
#include "runtimes/v8/scripts.h"

/* From this many on, the names of a scope's variables are in one table. */
#define MAX_INLINED_NAMES 75
#define OPTIONAL_FIELDS 9

/* A ScopeInfo ends in fields that it may lack, and no build says which: the function's own name,
 * one inferred from what it was assigned to, and before 12.5 its first and last character. See
 * src/objects/scope-info.tq. */
static void read_scope(struct v8 *v8, uint64_t scope, const struct remote_object *head,
                       char name[V8_TEXT_SIZE], uint32_t *start)
{
    const struct v8_layout *layout = &v8->layout;
    const uint64_t locals = (uint32_t)smi_value(field_u64(head, V8_SCOPE_LOCAL_COUNT));
    const uint64_t names = layout->major > 9 && locals >= MAX_INLINED_NAMES ? 1 : locals;
    const uint64_t first = (uint64_t)layout->scope_first_variable + 1 + names + locals;
    uint64_t fields[OPTIONAL_FIELDS + 1] = {0};
    remote_read_some(v8->process, address_of(scope) + first * WORD_SIZE, fields, sizeof fields);
    if (layout->scope_first_variable > 3)
        *start = (uint32_t)smi_value(field_u64(head, V8_SCOPE_LOCAL_COUNT + WORD_SIZE));
    for (size_t i = 0; i < OPTIONAL_FIELDS; i++) {
        struct remote_object object;
        if (is_smi(fields[i])) {
            if (layout->scope_first_variable <= 3 && is_smi(fields[i + 1]) &&
                fields[i] < fields[i + 1])
                *start = (uint32_t)smi_value(fields[i]);
            continue;
        }
        int type = v8_read(v8, fields[i], WORD_SIZE, &object);
        if (type == V8_NO_TYPE ||
            (type >= layout->type.first_nonstring && type != layout->type.oddball))
            return;
        if (!*name)
            v8_text(v8, fields[i], name);
    }
}

static uint32_t name_function(struct v8 *v8, uint64_t name_or_scope, uint64_t script)
{
    char name[V8_TEXT_SIZE] = "", file[V8_TEXT_SIZE] = "";
    struct remote_object object;
    uint32_t start = NO_POSITION;
    if (v8_read(v8, name_or_scope, V8_SCOPE_LOCAL_COUNT + 2 * WORD_SIZE, &object) ==
        v8->layout.type.scope)
        read_scope(v8, name_or_scope, &object, name, &start);
    else
        v8_text(v8, name_or_scope, name);
    if (v8_read(v8, script, V8_SCRIPT_NAME + WORD_SIZE, &object) == v8->layout.type.script)
        v8_text(v8, field_u64(&object, V8_SCRIPT_NAME), file);
    return frame_names_add(v8->process->names, *name ? name : "(anonymous)",
                           text_after(file, "file://") ?: file,
                           start == NO_POSITION ? 0 : script_line_at(v8, script, start));
}

bool v8_frame_of(struct v8 *v8, uint64_t shared, uint32_t position, struct frame *frame)
{
    const struct v8_layout *layout = &v8->layout;
    struct site_cache *sites = &v8->shared->memory->sites;
    struct remote_object object;
    if (v8_read(v8, shared, (size_t)layout->shared_script + 3 * WORD_SIZE, &object) !=
        layout->type.shared)
        return false;
    const uint64_t name = field_u64(&object, (uint64_t)layout->shared_name);
    const uint64_t script = field_u64(&object, (uint64_t)layout->shared_script);
    /* These three will not all come together again for another function. */
    struct cached_site site = {site_key(v8->process, v8->serial, shared, hash_pair(name, script))};
    const struct cached_site *known = site_cache_find(sites, site.key, 0);
    if (known) {
        site = *known;
    } else {
        site.data[0] = name_function(v8, name, script);
        site_cache_put(sites, site, 0);
    }
    *frame = named_frame(RUNTIME_V8, (uint32_t)site.data[0],
                         position == NO_POSITION ? 0 : script_line_at(v8, script, position));
    return true;
}
