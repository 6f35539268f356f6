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

static int64_t lifetime_of_labels(const struct describer *describer)
{
    const struct target *filter = describer->filter;
    return filter && filter->kind == TARGET_CGROUP ? MEMBERSHIP_LIFETIME : LABELS_LIFETIME;
}

static bool read_facts(const struct describer *describer, pid_t tid, struct task_facts *facts)
{
    /* Most short processes are gone by now, and asking costs more than this check. */
    return task_exists(tid) && access_facts(describer->access, tid, facts);
}

/* What the facts lack stays as it was. */
static void set_origin(struct process *process, const struct task_facts *facts)
{
    struct origin *before = process->origin;
    const struct origin *kept = facts->is_partial ? before : NULL;
    process->origin = NEW(struct origin);
    *process->origin = (struct origin){
        1, facts->uid, copy_string(kept && !facts->cgroups[0] ? kept->cgroups : facts->cgroups),
        copy_string(kept ? kept->otel_service_name : facts->otel_service_name),
        kept ? kept->command_lines : facts->command_lines};
    origin_release(before);
    if (!process->executable && facts->executable[0])
        process->executable = copy_string(facts->executable);
}

/* Asks through the thread, or through the leader if that has ended. Ancestors are few. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void read_origin(const struct describer *describer, const struct tasks *tasks,
                        struct process *process, pid_t tid, int64_t now)
{
    /* The number of an ancestor that is long gone may be another's by now. */
    const struct task *task = tasks_find(tasks, tid);
    struct task_facts facts;
    bool has_facts = task && task->process == process && read_facts(describer, tid, &facts);
    if (tid != process->pid && (!has_facts || facts.is_partial))
        has_facts = read_facts(describer, process->pid, &facts);
    struct process *parent = process->parent;
    if (has_facts && !facts.is_partial) {
        process->origin_read_at = now;
    } else if (!process->origin && parent) {
        if (!parent->origin_read_at || now - parent->origin_read_at > lifetime_of_labels(describer))
            read_origin(describer, tasks, parent, parent->pid, now);
        if ((process->origin = parent->origin))
            process->origin->users++;
    }
    if (has_facts)
        set_origin(process, &facts);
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
                             const struct task *task, int64_t now)
{
    struct process *process = task->process;
    name_process(describer, tasks, process);
    read_origin(describer, tasks, process, task->tid, now);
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
    /* One that could not be read, as during its exec, is asked again at the next drain. */
    int64_t lifetime = process->origin_read_at ? lifetime_of_labels(describer) : 0;
    if (!process->described_at || now - process->described_at > lifetime) {
        describe_process(describer, tasks, task, now);
        process->described_at = now;
    }
    if (process->is_admitted &&
        process_context_look(&process->context, describer->access, task->tid, now))
        describe_process(describer, tasks, task, now);
    if (process->is_admitted)
        name_task(describer, task);
    return process->is_admitted;
}
