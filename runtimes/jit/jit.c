/* Names generated code by the perf map or jitdump that its process writes. */
#include "compat/clock.h"
#include "runtimes/jit/source.h"
#include "runtimes/runtime.h"

#define FIRST_PAUSE (10 * NS_PER_MS)
#define LONGEST_PAUSE (10 * NS_PER_SECOND)
#define MAX_PENDING 8192

/* An address that no entry covered when it was sampled. V8 buffers 2 MB of its jitdump. */
struct pending_name {
    uint64_t address;
    uint32_t function;
};

struct jit {
    struct runtime_process *process;
    struct jit_source sources[JIT_FILE_COUNT];
    int64_t read_at, search_at, search_pause;
    ARRAY(struct pending_name) pending;
    struct index pending_index;
};

static void *create(void)
{
    struct jit_pool *pool = NEW(struct jit_pool);
    jit_pool_init(pool);
    return pool;
}

static void search(struct jit *jit)
{
    const struct runtime_process *process = jit->process;
    for (enum jit_file which = 0; which < JIT_FILE_COUNT; which++) {
        struct jit_source *source = &jit->sources[which];
        if (source->fd < 0 && *process->descriptors_left) {
            source->fd = process->open_jit_file(process->context, which);
            *process->descriptors_left -= source->fd >= 0;
        }
    }
    jit->search_pause = MIN(jit->search_pause * 3 / 2 + FIRST_PAUSE, LONGEST_PAUSE);
    jit->search_at = process->now + jit->search_pause;
}

static void close_source(struct jit *jit, struct jit_source *source)
{
    *jit->process->descriptors_left += source->fd >= 0;
    close_fd(&source->fd);
    jit_source_reset(source);
}

/* A cleaner of /tmp may delete a file that its process goes on writing to, so it is given up only
 * for a new one. */
static void look_for_successor(struct jit *jit, struct jit_source *source)
{
    int fd = jit->process->open_jit_file(jit->process->context, JIT_PERF_MAP);
    if (fd < 0)
        return;
    close(source->fd);
    source->fd = fd;
    jit_source_reset(source);
    jit_source_read(source);
}

static void read_new_entries(struct jit *jit)
{
    if (jit->read_at == jit->process->now)
        return;
    jit->read_at = jit->process->now;
    bool may_search = jit->process->now >= jit->search_at;
    if (may_search)
        search(jit);
    for (struct jit_source *source = jit->sources; source < jit->sources + JIT_FILE_COUNT; source++)
        if (source->fd >= 0 && !jit_source_read(source) && may_search && !source->is_dump)
            look_for_successor(jit, source);
}

static bool find_function(struct jit *jit, uint64_t address, uint32_t *function)
{
    for (size_t i = 0; i < JIT_FILE_COUNT; i++)
        if (jit_source_name(&jit->sources[i], address, jit->process->names, function))
            return true;
    return false;
}

static uint32_t reserve_name(struct jit *jit, uint64_t address)
{
    uint64_t hash = hash_mix(0, address);
    INDEX_EACH_MATCH (match, &jit->pending_index, hash)
        if (jit->pending.items[match.id].address == address)
            return jit->pending.items[match.id].function;
    if (jit->pending.count == MAX_PENDING)
        return NO_FUNCTION;
    struct pending_name pending = {address, frame_names_reserve(jit->process->names)};
    index_insert(&jit->pending_index, hash, (uint32_t)jit->pending.count);
    ARRAY_PUSH(jit->pending, pending);
    return pending.function;
}

static bool name(void *state, uint64_t address, struct frame *frame)
{
    struct jit *jit = state;
    read_new_entries(jit);
    uint32_t function;
    if (!find_function(jit, address, &function)) {
        if (jit->sources[JIT_DUMP].fd < 0 && !jit->sources[JIT_PERF_MAP].is_behind)
            return false;
        function = reserve_name(jit, address);
    }
    *frame = named_frame(RUNTIME_JIT, function, 0);
    return true;
}

static void complete_names(void *state)
{
    struct jit *jit = state;
    for (size_t i = 0; jit->pending.count && i < JIT_FILE_COUNT; i++)
        if (jit->sources[i].fd >= 0)
            jit_source_read(&jit->sources[i]);
    uint32_t function;
    ARRAY_EACH (pending, jit->pending)
        if (find_function(jit, pending->address, &function))
            frame_names_fill(jit->process->names, pending->function, function);
    ARRAY_FREE(jit->pending);
    index_free(&jit->pending_index);
}

static enum attach_result attach(void *pool, struct runtime_process *process,
                                 const struct runtime_file *file, void **state, struct error *error)
{
    (void)file;
    (void)error;
    struct jit *jit = *state = NEW(struct jit);
    jit->process = process;
    for (enum jit_file which = 0; which < JIT_FILE_COUNT; which++)
        jit->sources[which] =
            (struct jit_source){.fd = -1, .is_dump = which == JIT_DUMP, .ranges.pool = pool};
    return ATTACH_DONE;
}

static void detach(void *state)
{
    struct jit *jit = state;
    complete_names(jit);
    for (size_t i = 0; i < JIT_FILE_COUNT; i++)
        close_source(jit, &jit->sources[i]);
    free(jit);
}

static void describe(void *state, struct buffer *out)
{
    struct jit *jit = state;
    search(jit);
    if (jit->sources[JIT_PERF_MAP].fd >= 0 || jit->sources[JIT_DUMP].fd >= 0)
        buffer_printf(out, "generated code: names from its %s",
                      jit->sources[JIT_PERF_MAP].fd >= 0 ? "perf map" : "jitdump");
}

const struct runtime jit_runtime = {
    .mapping_name = "[jit]",
    .create = create,
    .destroy = free,
    .attach = attach,
    .detach = detach,
    .describe = describe,
    .name = name,
    .complete_names = complete_names,
};
