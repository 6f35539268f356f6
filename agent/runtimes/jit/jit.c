/* Names generated code by the perf map or jitdump that its process writes. */
#include "agent/privilege/jit_file.h"
#include "agent/runtimes/jit/source.h"
#include "agent/runtimes/runtime.h"
#include "agent/tracking/tasks.h"
#include "compat/clock.h"
#include "compat/text.h"

#define FIRST_PAUSE (10 * NS_PER_MS)
#define LONGEST_PAUSE (10 * NS_PER_SECOND)
#define MAX_PENDING 8192

enum {
    PERF_MAP,
    JITDUMP,
    SOURCE_COUNT
};

/* An address that no entry covered when it was sampled. V8 buffers 2 MB of its jitdump. */
struct pending {
    uint64_t address;
    uint32_t function;
};

struct jit {
    struct host_process *host;
    struct jit_source sources[SOURCE_COUNT];
    int64_t read_at, search_at, search_pause;
    ARRAY(struct pending) pending;
    struct index pending_index;
};

/* A JIT announces its jitdump by mapping it. */
static const char *dump_path(const struct process *process)
{
    ARRAY_EACH (mapping, process->space->mappings)
        if (mapping->file && is_jitdump_name(path_basename(mapping->file->path)))
            return mapping->file->path;
    return NULL;
}

static void search(struct jit *jit)
{
    const struct host_process *host = jit->host;
    const char *paths[SOURCE_COUNT] = {[PERF_MAP] = "", [JITDUMP] = dump_path(host->process)};
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        if (jit->sources[i].fd < 0 && paths[i] && *host->descriptors_left) {
            jit->sources[i].fd = access_jit_file(host->memory.access, host->tid, paths[i]);
            *host->descriptors_left -= jit->sources[i].fd >= 0;
        }
    }
    jit->search_pause = LESSER(jit->search_pause * 3 / 2 + FIRST_PAUSE, LONGEST_PAUSE);
    jit->search_at = host->now + jit->search_pause;
}

static void close_source(struct jit *jit, struct jit_source *source)
{
    *jit->host->descriptors_left += source->fd >= 0;
    close_fd(&source->fd);
    jit_source_reset(source);
}

/* A cleaner of /tmp may delete a file that its process goes on writing to, so it is given up only
 * for a new one. */
static void look_for_successor(struct jit *jit, struct jit_source *source)
{
    int fd = access_jit_file(jit->host->memory.access, jit->host->tid, "");
    if (fd < 0)
        return;
    close(source->fd);
    source->fd = fd;
    jit_source_reset(source);
    jit_source_read(source);
}

static void catch_up(struct jit *jit)
{
    if (jit->read_at == jit->host->now)
        return;
    jit->read_at = jit->host->now;
    bool may_search = jit->host->now >= jit->search_at;
    if (may_search)
        search(jit);
    for (struct jit_source *source = jit->sources; source < jit->sources + SOURCE_COUNT; source++)
        if (source->fd >= 0 && !jit_source_read(source) && may_search && !source->is_dump)
            look_for_successor(jit, source);
}

static bool find_function(struct jit *jit, uint64_t address, uint32_t *function)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        if (jit_source_name(&jit->sources[i], address, jit->host->names, function))
            return true;
    return false;
}

static uint32_t put_off(struct jit *jit, uint64_t address)
{
    uint64_t hash = hash_mix(0, address);
    INDEX_EACH_MATCH (match, &jit->pending_index, hash)
        if (jit->pending.items[match.id].address == address)
            return jit->pending.items[match.id].function;
    if (jit->pending.count == MAX_PENDING)
        return NO_FUNCTION;
    struct pending pending = {address, frame_names_reserve(jit->host->names)};
    index_insert(&jit->pending_index, hash, (uint32_t)jit->pending.count);
    ARRAY_PUSH(jit->pending, pending);
    return pending.function;
}

static bool name(void *state, uint64_t address, struct frame *frame)
{
    struct jit *jit = state;
    catch_up(jit);
    uint32_t function;
    if (!find_function(jit, address, &function)) {
        if (jit->sources[JITDUMP].fd < 0 && !jit->sources[PERF_MAP].is_behind)
            return false;
        function = put_off(jit, address);
    }
    *frame = named_frame(FILE_JIT, function, 0);
    return true;
}

static void settle(void *state)
{
    struct jit *jit = state;
    for (size_t i = 0; jit->pending.count && i < SOURCE_COUNT; i++)
        if (jit->sources[i].fd >= 0)
            jit_source_read(&jit->sources[i]);
    uint32_t function;
    ARRAY_EACH (pending, jit->pending)
        if (find_function(jit, pending->address, &function))
            frame_names_fill(jit->host->names, pending->function, function);
    ARRAY_FREE(jit->pending);
    index_free(&jit->pending_index);
}

static enum attach_result attach(struct host_process *host, const struct runtime_file *file,
                                 void **state, struct error *error)
{
    (void)file;
    (void)error;
    struct jit *jit = *state = NEW(struct jit);
    *jit = (struct jit){host, {[PERF_MAP] = {.fd = -1}, [JITDUMP] = {.fd = -1, .is_dump = true}}};
    return ATTACH_DONE;
}

static void detach(void *state)
{
    struct jit *jit = state;
    settle(jit);
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        close_source(jit, &jit->sources[i]);
    free(jit);
}

static void describe(void *state, struct buffer *out)
{
    struct jit *jit = state;
    search(jit);
    if (jit->sources[PERF_MAP].fd >= 0 || jit->sources[JITDUMP].fd >= 0)
        buffer_printf(out, "generated code: names from its %s",
                      jit->sources[PERF_MAP].fd >= 0 ? "perf map" : "jitdump");
    else if (strcmp(jit->host->process->name, "node") == 0)
        buffer_printf(out, "Node.js without a perf map: " NATIVE_ONLY "; start it with "
                           "--perf-basic-prof --interpreted-frames-native-stack");
}

const struct runtime jit_runtime = {
    .attach = attach,
    .detach = detach,
    .describe = describe,
    .name = name,
    .settle = settle,
};
