#include "agent/sampler/runtime_host.h"

#include <assert.h>

#include "agent/privilege/jit_file.h"
#include "agent/tracking/go_module.h"
#include "agent/tracking/named_mappings.h"
#include "compat/clock.h"
#include "compat/text.h"

#define IDLE_LIFETIME (300 * NS_PER_SECOND)
#define MAX_HOSTED 512
#define PDB_SUFFIX ".pdb"

/* A process that has, or may have, a runtime. */
struct hosted_process {
    struct attachments attachments;
    struct memory_reader memory;
    struct process *process;
    const struct runtime_host *host;
    size_t position; /* in the host's list */
    uint32_t files_searched_for_context;
};

static size_t read_memory(void *context, uint64_t address, void *out, size_t size)
{
    const struct hosted_process *hosted = context;
    return memory_reader_read(&hosted->memory, address, out, size);
}

static bool has_stayed_stopped(void *context, const struct memory *copy)
{
    const struct hosted_process *hosted = context;
    return stillness_shows_in_stack(hosted->host->stillness, &hosted->memory, copy);
}

static uint64_t find_robust_list(void *context)
{
    const struct tracker *tracker = ((const struct hosted_process *)context)->host->tracker;
    return task_robust_list(tracker->walked, tracker->access);
}

/* A JIT announces its jitdump by mapping it. */
static const char *jitdump_path(const struct process *process)
{
    ARRAY_EACH (mapping, process->space->mappings)
        if (mapping->file && is_jitdump_name(path_basename(mapping->file->path)))
            return mapping->file->path;
    return NULL;
}

static int request_jit_file(void *context, enum jit_file which)
{
    const struct hosted_process *hosted = context;
    const char *path = which == JIT_DUMP ? jitdump_path(hosted->process) : "";
    return path ? access_jit_file(hosted->memory.access, hosted->memory.tid, path) : -1;
}

static int request_pdb(void *context, uint64_t address)
{
    const struct memory_reader *memory = &((const struct hosted_process *)context)->memory;
    struct named_mapping assembly;
    char *suffix = find_mapping_at(memory->access, memory->tid, address, &assembly)
                       ? strrchr(assembly.path, '.')
                       : NULL;
    if (!suffix || strlen(suffix) < strlen(PDB_SUFFIX))
        return -1;
    memcpy(suffix, PDB_SUFFIX, sizeof PDB_SUFFIX);
    return access_pdb(memory->access, memory->tid, assembly.path);
}

static void forget_process(void *context, struct process *process)
{
    struct runtime_host *host = context;
    struct hosted_process *hosted = process->hosted;
    process->hosted = NULL;
    process->files_seen_by_runtimes = 0;
    if (!hosted)
        return;
    attachments_detach(&hosted->attachments);
    host->tracker->modules.descriptors_left += hosted->memory.fd >= 0;
    memory_reader_close(&hosted->memory);
    assert(host->processes.items[hosted->position] == hosted);
    struct hosted_process *last = host->processes.items[--host->processes.count];
    host->processes.items[last->position = hosted->position] = last;
    free(hosted);
}

static bool runs_same_program(const struct hosted_process *hosted,
                              const struct address_space *before)
{
    uint64_t mapped = 0;
    ARRAY_EACH (old, before->mappings) {
        if (!old->file)
            continue;
        const struct mapping *now = address_space_find(hosted->process->space, old->start);
        if (!now || !now->file || now->file->inode != old->file->inode)
            return false;
        mapped = mapped ? mapped : old->start;
    }
    /* Without address randomization a new program can look the same, but our descriptor is tied to
     * the memory of the old one. */
    char byte;
    return mapped &&
           (hosted->memory.fd < 0 || memory_reader_read(&hosted->memory, mapped, &byte, 1));
}

/* Attaching again costs enough to cause the next loss, so a process is forgotten only if it may
 * have run another program. */
static void recheck_process(void *context, struct task *task, const struct address_space *before)
{
    struct runtime_host *host = context;
    struct process *process = task->process;
    process->files_seen_by_runtimes = 0;
    if (!process->hosted)
        return;
    tracker_read_maps(host->tracker, task);
    if (!runs_same_program(process->hosted, before))
        forget_process(host, process);
}

static int64_t last_used(const struct hosted_process *hosted)
{
    return hosted->attachments.process.now;
}

static void forget_idlest(struct runtime_host *host)
{
    const struct hosted_process *idlest = host->processes.items[0];
    ARRAY_EACH (hosted, host->processes)
        if (last_used(*hosted) < last_used(idlest))
            idlest = *hosted;
    forget_process(host, idlest->process);
}

static void add_process(struct runtime_host *host, struct process *process)
{
    struct tracker *tracker = host->tracker;
    if (host->processes.count == MAX_HOSTED)
        forget_idlest(host);
    struct hosted_process *hosted = process->hosted = NEW(struct hosted_process);
    *hosted = (struct hosted_process){
        .attachments = {.runtimes = &host->runtimes,
                        .process = {.read_memory = read_memory,
                                    .open_jit_file = request_jit_file,
                                    .open_pdb = request_pdb,
                                    .has_stayed_stopped = has_stayed_stopped,
                                    .find_robust_list = find_robust_list,
                                    .context = hosted,
                                    .names = &host->names,
                                    .unwinder = &tracker->unwinder,
                                    .descriptors_left = &tracker->modules.descriptors_left}},
        .memory = {.access = tracker->access, .fd = -1},
        .process = process,
        .host = host,
        .position = host->processes.count,
    };
    ARRAY_PUSH(host->processes, hosted);
}

/* That of the tracker's selected task, which is added if need be. */
static struct hosted_process *selected(struct runtime_host *host)
{
    const struct task *task = host->tracker->walked;
    if (!task->process->hosted)
        add_process(host, task->process);
    struct hosted_process *hosted = task->process->hosted;
    hosted->attachments.process.tid = hosted->memory.tid = task->tid;
    hosted->attachments.process.now = host->tracker->now;
    return hosted;
}

/* Without a descriptor, reads go through the opener. */
static void open_memory(struct tracker *tracker, struct memory_reader *memory)
{
    if (memory->fd >= 0 || !tracker->modules.descriptors_left)
        return;
    *memory = memory_reader_open(tracker->access, memory->tid);
    tracker->modules.descriptors_left -= memory->fd >= 0;
}

static runtime_set runtimes_in(struct module *module)
{
    if (!module || !module->is_usable)
        return 0;
    if (!module->is_searched_for_runtimes)
        module->runtimes = runtimes_marked_in(&module->image);
    module->is_searched_for_runtimes = true;
    return module->runtimes;
}

static bool is_lacking(const struct process *process, enum runtime_id id)
{
    return !process->hosted || attachments_lack(&process->hosted->attachments, id);
}

/* False if the next file should be tried. */
static bool offer(struct runtime_host *host, enum runtime_id id, const struct code_range *code)
{
    struct tracker *tracker = host->tracker;
    struct module *module = modules_get(&tracker->modules, code->file);
    struct runtime_file file = {module->path, code->image, code->bias, code->start,
                                go_module_function};
    struct hosted_process *hosted = selected(host);
    open_memory(tracker, &hosted->memory);
    if (attachments_try(&hosted->attachments, id, &file))
        return true;
    module->runtimes &= (runtime_set) ~(1U << id);
    return false;
}

/* A runtime may map a part of its file a second time, as V8 does its builtins. */
static bool is_largest_of_its_file(const struct address_space *space, const struct mapping *mapping)
{
    ARRAY_EACH (other, space->mappings)
        if (other->file == mapping->file &&
            other->end - other->start > mapping->end - mapping->start)
            return false;
    return true;
}

enum file_choice {
    FILES_BY_NAME,
    FILES_OPENED, /* too, by their marks */
    FILES_ALL
};

/* Offers a runtime those of the selected process's files that may be its own. */
static void look_for(struct runtime_host *host, enum runtime_id id, enum file_choice choice)
{
    const struct runtime *runtime = runtime_registry[id];
    struct tracker *tracker = host->tracker;
    const struct process *process = tracker->walked->process;
    if (!is_lacking(process, id) || (!runtime->recognizes && choice == FILES_BY_NAME))
        return;
    ARRAY_EACH (mapping, process->space->mappings) {
        if (!mapping->file)
            continue;
        bool has_name =
            runtime->recognizes && runtime->recognizes(path_basename(mapping->file->path));
        if (!has_name && choice != FILES_ALL && !(choice == FILES_OPENED && mapping->file->module))
            continue;
        const struct code_range *code = tracker->unwinder.find_code(tracker, mapping->start);
        if (code && code->image &&
            (has_name || runtimes_in(modules_get(&tracker->modules, code->file)) >> id & 1) &&
            is_largest_of_its_file(process->space, mapping) && offer(host, id, code))
            return;
    }
}

static void begin_sample(struct runtime_host *host)
{
    const struct tracker *tracker = host->tracker;
    struct attachments *attachments = &selected(host)->attachments;
    attachments->process.taken_at = tracker->rings->attr.flags & ATTR_USE_CLOCKID
                                        ? (int64_t)host->record_time
                                        : tracker->last_drain;
    attachments->process.is_thread_stopped = host->stillness->reason != STILL_UNKNOWN;
    attachments_begin_sample(attachments);
}

void runtime_host_enter(struct runtime_host *host, uint64_t record_time)
{
    if (!host->tracker)
        return;
    host->record_time = record_time;
    struct process *process = host->tracker->walked->process;
    if (process->files_seen_by_runtimes != process->space->files_mapped) {
        process->files_seen_by_runtimes = process->space->files_mapped;
        for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
            look_for(host, id, FILES_BY_NAME);
    }
    /* A tracer that publishes its process's context may have its variable in any file. */
    if (process->context.address &&
        selected(host)->files_searched_for_context != process->space->files_mapped) {
        process->hosted->files_searched_for_context = process->space->files_mapped;
        look_for(host, RUNTIME_THREAD_CONTEXT, FILES_ALL);
    }
    if (!process->hosted)
        return;
    struct attachments *attachments = &selected(host)->attachments;
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        if (attachments_take_retry(attachments, id))
            look_for(host, id, FILES_OPENED);
    begin_sample(host);
}

static void notice_runtimes(struct runtime_host *host, const struct walk *walk)
{
    const struct process *process = host->tracker->walked->process;
    runtime_set marked = 0;
    for (size_t i = 0; i < walk->count; i++)
        if (i == 0 || walk->frames[i].file != walk->frames[i - 1].file)
            marked |= runtimes_in(modules_get(&host->tracker->modules, walk->frames[i].file));
    for (enum runtime_id id = 0; marked >> id; id++) {
        if (!(marked >> id & 1) || !is_lacking(process, id) ||
            (process->hosted && process->hosted->attachments.each[id].retry_at))
            continue;
        look_for(host, id, FILES_OPENED);
        if (process->hosted)
            begin_sample(host);
    }
}

static void name_generated(void *host, uint64_t address, struct frame *frame)
{
    attachments_name(&selected(host)->attachments, address, frame);
}

static enum generated_step step_generated(void *context, const struct memory *stack,
                                          struct walk *walk)
{
    const struct runtime_host *host = context;
    const struct hosted_process *hosted = host->tracker->walked->process->hosted;
    return hosted ? attachments_step(&hosted->attachments, stack, walk) : GENERATED_UNKNOWN;
}

enum added_frames runtime_host_finish(struct runtime_host *host,
                                      const struct runtime_sample *sample)
{
    if (!host->tracker)
        return ADDED_FROM_SAMPLE;
    notice_runtimes(host, sample->walk);
    return host->tracker->walked->process->hosted
               ? attachments_finish(&selected(host)->attachments, sample)
               : ADDED_FROM_SAMPLE;
}

bool runtime_host_read_labels(struct runtime_host *host, const struct runtime_sample *sample,
                              struct thread_labels *labels)
{
    struct hosted_process *hosted = host->tracker ? host->tracker->walked->process->hosted : NULL;
    return !hosted || attachments_read_labels(&hosted->attachments, sample, labels);
}

bool runtime_host_needs_readers(const struct runtime_host *host)
{
    return host->tracker && runtimes_need_stopped_threads(&host->runtimes, host->tracker->now);
}

void runtime_host_settle(struct runtime_host *host)
{
    ARRAY_EACH (hosted, host->processes)
        attachments_complete_names(&(*hosted)->attachments);
}

void runtime_host_next_window(struct runtime_host *host)
{
    frame_names_next_window(&host->names);
    for (size_t i = host->processes.count; i-- > 0;)
        if (host->tracker->now - last_used(host->processes.items[i]) > IDLE_LIFETIME)
            forget_process(host, host->processes.items[i]->process);
}

void runtime_host_describe(struct runtime_host *host, struct buffer *out)
{
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        look_for(host, id, FILES_ALL);
    struct hosted_process *hosted = selected(host);
    attachments_describe(&hosted->attachments, out);
    forget_process(host, hosted->process);
}

void runtime_host_init(struct runtime_host *host, struct tracker *tracker,
                       const struct stillness *stillness)
{
    *host = (struct runtime_host){.tracker = tracker,
                                  .hooks = {name_generated, step_generated, host},
                                  .stillness = stillness};
    runtimes_init(&host->runtimes);
    tracker->unwinder.generated = &host->hooks;
    tracker_add_observer(tracker, (struct process_observer){.context = host,
                                                            .on_exec = forget_process,
                                                            .on_exit = forget_process,
                                                            .on_loss = recheck_process});
}

void runtime_host_free(struct runtime_host *host)
{
    assert(host->processes.count == 0);
    if (host->tracker)
        runtimes_free(&host->runtimes);
    frame_names_free(&host->names);
    ARRAY_FREE(host->processes);
}
