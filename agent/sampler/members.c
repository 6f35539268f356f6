#include "agent/sampler/members.h"

#include "compat/clock.h"

/* A script takes no longer than this to end after its last command. */
#define ENDING_TIME NS_PER_SECOND

static bool is_given(const struct target *target, pid_t pid, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (target->pids.items[i] == pid)
            return true;
    return false;
}

void members_list(struct intake *intake, number_list *pids)
{
    const struct target *target = intake->target;
    if (!target->pids.count) {
        access_list(intake->tracker.access, 0, pids);
        return;
    }
    ARRAY_EACH (pid, target->pids)
        ARRAY_PUSH(*pids, *pid);
    ARRAY_EACH (each, intake->tracker.tasks.all) {
        const struct task *task = *each;
        if (task->tid == task->process->pid && task->process->is_target &&
            !is_given(target, task->tid, target->pids.count))
            ARRAY_PUSH(*pids, task->tid);
    }
}

struct task *members_admit(struct intake *intake, pid_t pid)
{
    const struct target *target = intake->target;
    struct task_facts facts;
    /* The describer leaves this to the kernel, where that scopes the events. */
    if (target->kind == TARGET_CGROUP &&
        !(access_facts(intake->tracker.access, pid, &facts) &&
          cgroups_contain(facts.cgroups, target->cgroup.controller, target->cgroup.path)))
        return NULL;
    struct task *task = task_exists(pid) ? tasks_get(&intake->tracker.tasks, pid, pid) : NULL;
    return task && intake_admits(intake, task) ? task : NULL;
}

bool members_may_outlast(const struct intake *intake, pid_t pid, int64_t ended_at)
{
    const struct target *target = intake->target;
    return is_given(target, pid, target->given_count) ||
           (target->given_count && intake->tracker.now - ended_at < ENDING_TIME);
}

bool members_outlasts(const struct intake *intake, pid_t pid, int64_t ended_at)
{
    for (size_t i = 0; i < intake->target->given_count; i++) {
        const struct task *task = tasks_find(&intake->tracker.tasks, intake->target->pids.items[i]);
        if (task && !task->has_exited)
            return false;
    }
    return members_may_outlast(intake, pid, ended_at);
}
