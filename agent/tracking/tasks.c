#include "agent/tracking/tasks.h"

#include "compat/text.h"

/* A daemon that replaces itself by forking would otherwise keep all its forebears. */
#define MAX_ANCESTORS 16

void origin_release(struct origin *origin)
{
    if (!origin || --origin->users)
        return;
    free(origin->cgroups);
    free(origin->otel_service_name);
    free(origin);
}

struct process *process_hold(struct process *process)
{
    process->users++;
    return process;
}

void process_release(struct process *process)
{
    while (process && --process->users == 0) {
        struct process *parent = process->parent;
        NOTIFY_OBSERVERS(*process->observers, on_exit, process);
        process_context_forget(&process->context);
        address_space_release(process->space);
        origin_release(process->origin);
        free(process->executable);
        free(process);
        process = parent;
    }
}

static uint64_t hash_of(pid_t tid)
{
    return hash_mix(0, (uint64_t)tid);
}

struct task *tasks_find(const struct tasks *tasks, pid_t tid)
{
    INDEX_EACH_MATCH (match, &tasks->index, hash_of(tid))
        if (tasks->all.items[match.id]->tid == tid)
            return tasks->all.items[match.id];
    return NULL;
}

static void remove_task(struct tasks *tasks, struct task *task)
{
    struct task *last = tasks->all.items[--tasks->all.count];
    index_remove(&tasks->index, hash_of(task->tid), task->position);
    if (last != task) {
        index_remove(&tasks->index, hash_of(last->tid), last->position);
        last->position = task->position;
        tasks->all.items[last->position] = last;
        index_insert(&tasks->index, hash_of(last->tid), last->position);
    }
    process_release(task->process);
    free(task);
}

/* Replaces an earlier holder of the number. */
static struct task *add_task(struct tasks *tasks, pid_t tid, struct process *process)
{
    process->users++;
    process->observers = &tasks->observers;
    struct task *earlier = tasks_find(tasks, tid);
    if (earlier)
        remove_task(tasks, earlier);
    struct task *task = NEW(struct task);
    *task = (struct task){.tid = tid, .position = (uint32_t)tasks->all.count, .process = process};
    ARRAY_PUSH(tasks->all, task);
    index_insert(&tasks->index, hash_of(tid), task->position);
    return task;
}

void tasks_free(struct tasks *tasks)
{
    ARRAY_EACH (task, tasks->all) {
        process_release((*task)->process);
        free(*task);
    }
    ARRAY_FREE(tasks->all);
    ARRAY_FREE(tasks->exited);
    ARRAY_FREE(tasks->observers);
    index_free(&tasks->index);
}

struct task *tasks_get(struct tasks *tasks, pid_t pid, pid_t tid)
{
    struct task *task = tasks_find(tasks, tid);
    if (task && task->process->pid == pid)
        return task;
    struct task *leader = tasks_find(tasks, pid);
    if (!leader || leader->process->pid != pid) {
        struct process *process = NEW(struct process);
        *process = (struct process){.pid = pid, .space = address_space_create(false)};
        leader = add_task(tasks, pid, process);
    }
    return tid == pid ? leader : add_task(tasks, tid, leader->process);
}

static struct process *fork_process(const struct task *forker, pid_t pid)
{
    struct process *child = NEW(struct process);
    child->pid = pid;
    if (!forker) {
        child->space = address_space_create(false);
        return child;
    }
    struct process *parent = forker->process;
    child->space = address_space_share(parent->space);
    child->losses_seen = parent->losses_seen;
    child->is_target = parent->is_target;
    child->executable = parent->executable ? copy_string(parent->executable) : NULL;
    memcpy(child->name, forker->name, sizeof child->name);
    if (parent->ancestors < MAX_ANCESTORS) {
        child->parent = parent;
        child->ancestors = parent->ancestors + 1;
        parent->users++;
    }
    return child;
}

void tasks_fork(struct tasks *tasks, const struct perf_record *record)
{
    /* The parent may be outside our PID namespace. */
    bool has_parent = record->parent.pid > 0 && record->parent.tid > 0;
    const struct task *forker =
        has_parent ? tasks_get(tasks, record->parent.pid, record->parent.tid) : NULL;
    struct task inherited = forker ? *forker : (struct task){0};
    struct process *process = record->pid == record->tid
                                  ? fork_process(forker, record->pid)
                                  : tasks_get(tasks, record->pid, record->pid)->process;
    struct task *task = add_task(tasks, record->tid, process);
    memcpy(task->name, inherited.name, sizeof task->name);
    task->is_named = inherited.is_named;
    task->forked_at = record->time;
}

void tasks_rename(struct tasks *tasks, const struct perf_record *record)
{
    struct task *task = tasks_get(tasks, record->pid, record->tid);
    struct process *process = task->process;
    text_copy(task->name, sizeof task->name, record->comm.name);
    task->is_named = true;
    process->version++;
    if (record->tid == record->pid) {
        memcpy(process->name, task->name, sizeof process->name);
        process->described_at = 0;
    }
    if (!record->comm.is_exec)
        return;
    /* After an exec from a thread, that thread has the number of the leader that exited. */
    task->has_exited = false;
    NOTIFY_OBSERVERS(tasks->observers, on_exec, process);
    process_context_forget(&process->context);
    address_space_release(process->space);
    process->space = address_space_create(true);
    task->robust_list = 0;
    process->is_in_exec = true;
    process->origin_read_at = 0;
    free(process->executable);
    process->executable = NULL;
}

void tasks_exit(struct tasks *tasks, const struct perf_record *record)
{
    struct task *task = tasks_find(tasks, record->tid);
    if (task && !task->has_exited) {
        task->has_exited = true;
        ARRAY_PUSH(tasks->exited, task->tid);
    }
}

void tasks_mark_gone(struct tasks *tasks, bool checks_all)
{
    if (checks_all) {
        tasks->exited.count = 0;
        ARRAY_EACH (task, tasks->all)
            ARRAY_PUSH(tasks->exited, (*task)->tid);
    }
    /* Those still there, zombies mostly, wait for the next check of all. */
    size_t gone = 0;
    ARRAY_EACH (tid, tasks->exited) {
        struct task *task = tasks_find(tasks, *tid);
        if (task && !task_exists(*tid)) {
            task->is_gone = task->has_exited = true;
            tasks->exited.items[gone++] = *tid;
        }
    }
    tasks->exited.count = gone;
}

void tasks_remove_gone(struct tasks *tasks)
{
    size_t left = 0;
    ARRAY_EACH (tid, tasks->exited) {
        struct task *task = tasks_find(tasks, *tid);
        if (task && task->is_gone)
            remove_task(tasks, task);
        else if (task)
            tasks->exited.items[left++] = *tid;
    }
    tasks->exited.count = left;
}

uint64_t task_robust_list(struct task *task, struct access *access)
{
    if (!task->robust_list && task_exists(task->tid))
        task->robust_list = access_robust_list(access, task->tid);
    return task->robust_list;
}
