#include "agent/tracking/tracker.h"

#include "agent/tracking/guard.h"
#include "agent/tracking/moved_text.h"
#include "compat/clock.h"
#include "compat/file.h"

/* mremap moves code without a record, so a complete space may still need reading again. */
#define REREAD_INTERVAL NS_PER_SECOND

static struct mapping mapping_of(struct tracker *tracker, const struct mmap_event *note,
                                 int64_t mapped_at)
{
    return (struct mapping){.start = note->start,
                            .end = note->end,
                            .offset = note->offset,
                            .file = modules_note(&tracker->modules, note),
                            .mapped_at = mapped_at};
}

static bool starts_program(const struct perf_record *record)
{
    return (record->type == PERF_RECORD_COMM && record->comm.is_exec) ||
           (record->type == PERF_RECORD_FORK && record->tid == record->pid);
}

/* /proc shows the present, which is later than the record in hand. */
struct future {
    pid_t pid;
    bool is_replaced;
    struct address_space *mapped;
};

static void note_future(void *context, const struct perf_record *record)
{
    struct future *future = context;
    if (record->pid != future->pid)
        return;
    if (record->type == PERF_RECORD_MMAP)
        address_space_map(future->mapped,
                          (struct mapping){record->mapping.start, record->mapping.end});
    future->is_replaced |= starts_program(record);
}

/* By thread, because a process whose main thread has exited shows no mappings of its own. */
static bool read_maps(struct tracker *tracker, struct address_space *space, pid_t pid, pid_t tid)
{
    AUTO_CLOSE int fd = task_exists(tid) ? access_maps(tracker->access, tid) : -1;
    AUTO_BUFFER struct buffer text = {0};
    if (fd < 0 || !read_all(fd, MAX_MAPS_SIZE, &text) || text.size == 0)
        return false;
    struct future future = {.pid = pid, .mapped = address_space_create(false)};
    rings_look_ahead(tracker->rings, note_future, &future);
    int64_t now = unix_ns();
    char *rest = text.data;
    struct maps_line before = {0}, line = {0}, after;
    for (bool has_after = !future.is_replaced; has_after; before = line, line = after) {
        has_after = proc_next_mapping(&rest, &after);
        if (!line.is_executable ||
            address_space_first_in(future.mapped, line.mapping.start, line.mapping.end))
            continue;
        struct mapping mapping = mapping_of(tracker, &line.mapping, now);
        const struct mmap_event *origin = origin_among_neighbours(
            &before.mapping, &line.mapping, has_after ? &after.mapping : NULL);
        struct mapping_detail detail = {{0}};
        if (origin) {
            detail.origin = (struct text_origin){modules_note(&tracker->modules, origin),
                                                 origin->start - origin->offset, now};
            mapping.detail = &detail;
        }
        address_space_fill(space, mapping);
    }
    address_space_release(future.mapped);
    return !future.is_replaced;
}

void tracker_read_maps(struct tracker *tracker, const struct task *task)
{
    const struct process *process = task->process;
    const struct process *parent = process->parent;
    struct address_space *space = process->space;
    if (space->read_at && tracker->now - space->read_at < REREAD_INTERVAL)
        return;
    /* A thread that has gone says nothing of whether another will serve. */
    if (task_exists(task->tid))
        space->read_at = tracker->now;
    space->is_complete |=
        read_maps(tracker, space, process->pid, task->tid) ||
        (parent && parent->space == space && read_maps(tracker, space, parent->pid, parent->pid));
}

static struct module *find_module(struct tracker *tracker, struct mapping *mapping, pid_t tid)
{
    struct file_note *note = mapping->file;
    if (!note)
        return NULL;
    struct mapped_file file = {mapping->start, mapping->end,     note->device,
                               note->inode,    note->generation, mapping->mapped_at};
    struct module *module = modules_find(&tracker->modules, note, tid, &file);
    /* A file from the future must not pass for rewritten when the clock catches up with it. */
    if (module && module->was_found)
        mapping->mapped_at = MAX(mapping->mapped_at, timespec_ns(module->origin.status.st_ctim));
    return module;
}

/* The module whose code a mapping has a copy of, or NULL. */
static struct module *find_origin(struct tracker *tracker, struct mapping *mapping)
{
    const pid_t tid = tracker->walked->tid;
    struct text_origin *origin = &mapping->detail->origin;
    struct mapping original = {.file = origin->file, .mapped_at = origin->mapped_at};
    /* Another process may share the mapping, and be there to ask. */
    if (!task_exists(tid))
        return NULL;
    hangs_take_in_hand(tracker->access->hangs, original.file->id);
    /* It may be any file of data, which is no sign that programs are being deleted. */
    const uint64_t vanished = tracker->modules.vanished;
    struct module *module = find_module(tracker, &original, tid);
    tracker->modules.vanished = vanished;
    struct memory_reader reader = {tracker->access, tid, -1};
    if (module && module->is_usable && restore_origin(mapping, module, &reader)) {
        tracker->walked->process->space->files_mapped++;
        return module;
    }
    origin->file = NULL;
    return NULL;
}

static void resolve(struct tracker *tracker, struct mapping *mapping)
{
    if (!mapping->detail)
        mapping->detail = NEW(struct mapping_detail);
    struct code_range *code = &mapping->detail->code;
    struct module *module = find_module(tracker, mapping, tracker->walked->tid);
    if (mapping->detail->origin.file && !(module && module->is_usable)) {
        struct module *origin = find_origin(tracker, mapping);
        module = origin ? origin : module;
    }
    *code = (struct code_range){mapping->start, mapping->end, .file = FILE_ANONYMOUS};
    mapping->detail->epoch = tracker->epoch;
    uint64_t address = mapping->offset;
    if (!module)
        return;
    module->last_window = tracker->modules.window;
    if (module->is_usable) {
        /* A part of the file that is not its code holds nothing that its symbols describe. */
        if (!image_address_of(&module->image, mapping->offset, code->end - code->start, &address))
            return;
        code->image = &module->image;
    } else if (module->was_found) {
        return;
    }
    code->bias = code->start - address;
    code->file = module->number;
}

static const struct code_range *find_code(void *context, uint64_t address)
{
    struct tracker *tracker = context;
    const struct address_space *space = tracker->walked->process->space;
    struct mapping *mapping = address_space_find(space, address);
    if (!mapping && !space->is_complete) {
        tracker_read_maps(tracker, tracker->walked);
        mapping = address_space_find(space, address);
    }
    if (!mapping)
        return NULL;
    if (mapping->file)
        hangs_take_in_hand(tracker->access->hangs, mapping->file->id);
    if (!mapping->detail || mapping->detail->epoch != tracker->epoch)
        resolve(tracker, mapping);
    /* Moved text has just been cut to its segment. */
    return address - mapping->start < mapping->end - mapping->start ? &mapping->detail->code : NULL;
}

/* What was lost may have been this process's exec, mmap or rename, so trust nothing older. */
static void repair(struct tracker *tracker, struct task *task)
{
    struct process *process = task->process;
    if (process->losses_seen == tracker->losses)
        return;
    process->losses_seen = tracker->losses;
    struct address_space *before = process->space;
    process->space = address_space_create(false);
    NOTIFY_OBSERVERS(tracker->tasks.observers, on_loss, task, before);
    address_space_release(before);
    if (task_exists(task->tid)) {
        task->is_named = false;
        process->described_at = process->origin_read_at = 0;
        free(process->executable);
        process->executable = NULL;
    }
}

bool tracker_select(struct tracker *tracker, struct task *task, uint64_t pc)
{
    repair(tracker, task);
    tracker->walked = task;
    const struct process *process = task->process;
    if (address_space_find(process->space, pc))
        return true;
    if (!process->is_in_exec || !process->space->is_complete)
        tracker_read_maps(tracker, task);
    return address_space_find(process->space, pc) != NULL;
}

void tracker_preload(struct tracker *tracker, struct task *task)
{
    struct address_space *space = task->process->space;
    space->is_complete = read_maps(tracker, space, task->process->pid, task->tid);
}

struct opening {
    struct tracker *tracker;
    struct mapping *mapping;
    pid_t tid;
};

static void open_now(void *argument)
{
    const struct opening *opening = argument;
    hangs_take_in_hand(opening->tracker->access->hangs, opening->mapping->file->id);
    find_module(opening->tracker, opening->mapping, opening->tid);
}

static void follow_mapping(struct tracker *tracker, const struct perf_record *record)
{
    struct task *task = tasks_get(&tracker->tasks, record->pid, record->tid);
    struct process *process = task->process;
    repair(tracker, task);
    /* Without use_clockid the record's time is of no clock that we can read. */
    int64_t age = tracker->rings->attr.flags & ATTR_USE_CLOCKID && record->time
                      ? tracker->now - (int64_t)record->time
                      : 0;
    struct mapping mapping = mapping_of(tracker, &record->mapping, tracker->unix_now - age);
    /* The kernel maps the program before anything else. */
    if (process->is_in_exec && !process->executable && mapping.file) {
        process->executable = copy_string(mapping.file->path);
        process->described_at = 0;
    }
    struct mapping_detail detail = {origin_of_replaced(process->space, &mapping)};
    mapping.detail = detail.origin.file ? &detail : NULL;
    process->space = address_space_unshare(process->space);
    address_space_map(process->space, mapping);
    if (tracker->opens_eagerly && mapping.file && !mapping.file->module &&
        (process->is_target || !tracker->sees_bystanders))
        tracker_guard(tracker, open_now, &(struct opening){tracker, &mapping, record->tid});
    NOTIFY_OBSERVERS(tracker->tasks.observers, on_map, task, record->mapping.path);
}

/* Takes a record of a whole process, after its task has been brought up to date. */
static void follow_process(struct tracker *tracker, const struct perf_record *record)
{
    if (record->type != PERF_RECORD_FORK && record->type != PERF_RECORD_COMM)
        return;
    struct task *task = tasks_find(&tracker->tasks, record->tid);
    struct process *process = task->process;
    if (record->type == PERF_RECORD_COMM && record->comm.is_exec)
        process->losses_seen = tracker->losses;
    if (starts_program(record) && tracker->rings->attr.flags & ATTR_USE_CLOCKID)
        process_context_await(&process->context, (int64_t)record->time);
    if (record->type == PERF_RECORD_FORK)
        NOTIFY_OBSERVERS(tracker->tasks.observers, on_fork, task, record->time);
    else
        NOTIFY_OBSERVERS(tracker->tasks.observers, on_rename, process);
}

void tracker_follow(struct tracker *tracker, const struct perf_record *record)
{
    if (record->type == PERF_RECORD_LOST)
        tracker->losses++;
    if (record->pid <= 0 || record->tid <= 0)
        return;
    if (record->type == PERF_RECORD_MMAP)
        follow_mapping(tracker, record);
    else if (record->type == PERF_RECORD_FORK)
        tasks_fork(&tracker->tasks, record);
    else if (record->type == PERF_RECORD_EXIT)
        tasks_exit(&tracker->tasks, record);
    else if (record->type == PERF_RECORD_COMM)
        tasks_rename(&tracker->tasks, record);
    if (record->tid == record->pid || starts_program(record))
        follow_process(tracker, record);
}

void tracker_init(struct tracker *tracker, struct access *access,
                  struct debug_file_source debug_files, const struct rings *rings)
{
    *tracker = (struct tracker){.access = access,
                                .rings = rings,
                                .unwinder = {.find_code = find_code, .context = tracker},
                                .epoch = 1};
    modules_init(&tracker->modules, access, debug_files);
    rule_cache_init(&tracker->unwinder.rules);
    tracker_read_clocks(tracker);
    guard_install();
}

void tracker_free(struct tracker *tracker)
{
    tasks_free(&tracker->tasks);
    modules_free(&tracker->modules);
    rule_cache_free(&tracker->unwinder.rules);
}

void tracker_add_observer(struct tracker *tracker, struct process_observer observer)
{
    ARRAY_PUSH(tracker->tasks.observers, observer);
}

void tracker_read_clocks(struct tracker *tracker)
{
    tracker->last_drain = tracker->now;
    tracker->now = monotonic_ns();
    tracker->unix_now = unix_ns();
}

static void mark_files(struct tracker *tracker, bool of_exited_tasks)
{
    ARRAY_EACH (task, tracker->tasks.all) {
        struct address_space *space = (*task)->process->space;
        if ((*task)->has_exited != of_exited_tasks || space->marked_in == tracker->epoch)
            continue;
        space->marked_in = tracker->epoch;
        ARRAY_EACH (mapping, space->mappings) {
            if (mapping_origin(mapping).file)
                mapping_origin(mapping).file->is_marked = true;
            if (!mapping->file)
                continue;
            mapping->file->is_marked = true;
            mapping->file->is_in_use |= !of_exited_tasks;
        }
    }
}

void tracker_sweep(struct tracker *tracker)
{
    tracker->epoch++;
    mark_files(tracker, false);
    mark_files(tracker, true);
    modules_sweep(&tracker->modules);
}
