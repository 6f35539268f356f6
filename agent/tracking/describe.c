#include "agent/tracking/describe.h"

#include "compat/clock.h"
#include "compat/text.h"

/* No record tells of a move to another cgroup, or of a change of user. */
#define LABELS_LIFETIME (300 * NS_PER_SECOND)
#define MEMBERSHIP_LIFETIME NS_PER_SECOND

#define UNKNOWN_NAME "[exited]"
#define IDLE_TASK_NAME "swapper"

static void name_task(const struct describer *describer, struct task *task)
{
    struct task_stat stat;
    if (task->is_named)
        return;
    task->is_named = true;
    if (access_stat(describer->access, task->tid, &stat))
        text_copy(task->name, sizeof task->name, stat.name);
    else
        text_copy(task->name, sizeof task->name, task->process->name);
    task->label_set_window = 0;
}

static bool read_origin(const struct describer *describer, struct process *process, pid_t tid)
{
    struct task_facts facts;
    /* Most short processes are gone by now, and asking costs more than this check. */
    if (!task_exists(tid) || !access_facts(describer->access, tid, &facts))
        return false;
    origin_release(process->origin);
    process->origin = NEW(struct origin);
    *process->origin = (struct origin){1, facts.uid, copy_string(facts.cgroups),
                                       copy_string(facts.otel_service_name), facts.command_lines};
    if (!process->executable && facts.executable[0])
        process->executable = copy_string(facts.executable);
    return true;
}

static void borrow_origin(const struct describer *describer, struct process *process)
{
    for (struct process *ancestor = process->parent; ancestor; ancestor = ancestor->parent) {
        if (ancestor->origin || read_origin(describer, ancestor, ancestor->pid)) {
            process->origin = ancestor->origin;
            process->origin->users++;
            return;
        }
    }
}

static void name_process(const struct describer *describer, struct tasks *tasks,
                         struct process *process)
{
    struct task *leader = tasks_find(tasks, process->pid);
    if (leader && leader->process == process) {
        name_task(describer, leader);
        memcpy(process->name, leader->name, sizeof process->name);
    }
    /* A child that has come and gone without exec had its parent's name. */
    struct task_stat stat;
    if (!process->name[0] && process->parent &&
        access_stat(describer->access, process->parent->pid, &stat))
        text_copy(process->name, sizeof process->name, stat.name);
    if (!process->name[0])
        text_copy(process->name, sizeof process->name, UNKNOWN_NAME);
}

static void describe_process(const struct describer *describer, struct tasks *tasks,
                             const struct task *task)
{
    struct process *process = task->process;
    name_process(describer, tasks, process);
    if (!read_origin(describer, process, task->tid) && !process->origin)
        borrow_origin(describer, process);
    const struct origin *origin = process->origin;
    struct process_facts facts = {
        .comm = process->name,
        .executable = process->executable ? process->executable : "",
        .cgroup = origin ? origin->cgroups : "",
        .otel_service_name = origin ? origin->otel_service_name : "",
        .uid = origin ? origin->uid : (uid_t)-1,
        .command_lines = origin ? origin->command_lines : 0,
    };
    if (process->context.service_name)
        facts.otel_service_name = process->context.service_name;
    const struct target *filter = describer->filter;
    process->is_admitted =
        (!filter || filter->kind != TARGET_CGROUP ||
         cgroups_contain(facts.cgroup, filter->cgroup.controller, filter->cgroup.path)) &&
        labels_admit(describer->labels, &facts);
    labels_describe(describer->labels, &facts, &process->labels);
    process->version++;
}

bool describe_idle_task(const struct describer *describer, struct process *process)
{
    text_copy(process->name, sizeof process->name, IDLE_TASK_NAME);
    const struct process_facts facts = {
        .comm = process->name, .executable = "", .cgroup = "", .otel_service_name = ""};
    labels_describe(describer->labels, &facts, &process->labels);
    return labels_admit(describer->labels, &facts);
}

static bool descends_from_target(const struct describer *describer, const struct tasks *tasks,
                                 pid_t pid)
{
    struct task_stat stat = {.parent = pid};
    for (int generation = 0; generation < MAX_GENERATIONS; generation++) {
        if (!access_stat(describer->access, stat.parent, &stat) ||
            stat.started_at < describer->filter->our_start)
            break;
        const struct task *parent = tasks_find(tasks, stat.parent);
        if (parent && parent->process->is_target)
            return true;
    }
    return false;
}

static bool is_target(const struct describer *describer, const struct tasks *tasks,
                      struct process *process)
{
    if (process->is_target || !describer->has_missed_forks || process->has_known_descent)
        return process->is_target;
    /* One that has exited is known only through those that its fork was seen to come from. */
    for (struct process *at = process; at && !process->is_target; at = at->parent) {
        if (!at->is_target && !at->has_known_descent)
            at->is_target = descends_from_target(describer, tasks, at->pid);
        at->has_known_descent = true;
        process->is_target = at->is_target;
    }
    return process->is_target;
}

bool describe_task(const struct describer *describer, struct tasks *tasks, struct task *task,
                   int64_t now)
{
    struct process *process = task->process;
    const struct target *filter = describer->filter;
    if (filter && filter->kind != TARGET_CGROUP && !is_target(describer, tasks, process))
        return false;
    int64_t lifetime =
        filter && filter->kind == TARGET_CGROUP ? MEMBERSHIP_LIFETIME : LABELS_LIFETIME;
    if (!process->described_at || now - process->described_at > lifetime) {
        describe_process(describer, tasks, task);
        process->described_at = now;
    }
    if (process->is_admitted &&
        process_context_look(&process->context, describer->access, task->tid, now))
        describe_process(describer, tasks, task);
    if (process->is_admitted)
        name_task(describer, task);
    return process->is_admitted;
}
