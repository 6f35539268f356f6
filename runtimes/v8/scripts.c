#include "runtimes/v8/scripts.h"

#include "runtimes/v8/heap.h"

#define MAX_LINES (1 << 20)
#define MAX_SCRIPTS 16384
#define MAX_SOURCE_SIZE (32 * MIB)

void scripts_clear(struct v8_shared *shared)
{
    ARRAY_EACH (script, shared->scripts)
        ARRAY_FREE(script->starts);
    ARRAY_FREE(shared->scripts);
    index_free(&shared->script_index);
    shared->line_count = 0;
}

static void find_lines(struct v8 *v8, struct v8_characters source, struct script_lines *lines)
{
    uint8_t *bytes = v8->shared->memory->scratch;
    const size_t total = MIN((size_t)source.count * source.width, MAX_SOURCE_SIZE);
    ARRAY_PUSH(lines->starts, 0);
    for (size_t done = 0; done < total && lines->starts.count < MAX_LINES;
         done += V8_SCRATCH_SIZE) {
        size_t size = MIN(total - done, V8_SCRATCH_SIZE);
        if (!remote_read(v8->process, source.address + done, bytes, size))
            return;
        for (const uint8_t *at = bytes; (at = memchr(at, '\n', size - (size_t)(at - bytes))); at++)
            if (source.width == 1 || ((at - bytes) % 2 == 0 && !at[1]))
                ARRAY_PUSH(lines->starts,
                           (uint32_t)((done + (size_t)(at - bytes)) / source.width + 1));
    }
}

static const struct script_lines *lines_of(struct v8 *v8, const struct remote_object *script)
{
    struct v8_shared *shared = v8->shared;
    /* Each worker thread numbers its own scripts. */
    const uint64_t key = hash_mix(hash_pair(v8->serial, field_u64(script, V8_SCRIPT_ID)),
                                  field_u64(script, V8_SCRIPT_SOURCE));
    INDEX_EACH_MATCH (match, &shared->script_index, key)
        if (shared->scripts.items[match.id].key == key)
            return &shared->scripts.items[match.id];
    struct v8_characters source;
    if (!v8_characters_of(v8, field_u64(script, V8_SCRIPT_SOURCE), &source))
        return NULL;
    if (shared->line_count > MAX_LINES || shared->scripts.count == MAX_SCRIPTS)
        scripts_clear(shared);
    struct script_lines lines = {key};
    find_lines(v8, source, &lines);
    shared->line_count += lines.starts.count;
    index_insert(&shared->script_index, key, (uint32_t)shared->scripts.count);
    ARRAY_PUSH(shared->scripts, lines);
    return &shared->scripts.items[shared->scripts.count - 1];
}

uint32_t script_line_at(struct v8 *v8, uint64_t script, uint32_t position)
{
    struct remote_object object;
    const struct script_lines *lines =
        v8_read(v8, script, V8_SCRIPT_ID + WORD_SIZE, &object) == v8->layout.type.script
            ? lines_of(v8, &object)
            : NULL;
    if (!lines)
        return 0;
    size_t low = 0;
    for (size_t high = lines->starts.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (lines->starts.items[middle] <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low + (uint32_t)smi_value(field_u64(&object, V8_SCRIPT_LINE_OFFSET));
}
