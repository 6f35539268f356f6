#include "agent/sampler/stack_gaps.h"

#include "compat/clock.h"

#define NEXT_START_WITHIN (250 * NS_PER_MS)

static uint64_t program_of(const struct process *process)
{
    return hash_bytes(process->executable, strlen(process->executable));
}

static bool has_gaps(const struct stack_gaps *gaps, const struct process *process)
{
    const uint64_t program = program_of(process);
    for (size_t i = 0; i < MIN(gaps->programs_seen, MAX_PROGRAMS_WITH_GAPS); i++)
        if (gaps->programs[i] == program)
            return true;
    return false;
}

static void on_exec(void *context, struct process *process)
{
    (void)context;
    process->has_filled_stack = false;
}

/* The stack may not be in place at the first mapping, but is by the last. */
static void on_map(void *context, struct task *task, const char *path)
{
    (void)path;
    struct stack_gaps *gaps = context;
    struct process *process = task->process;
    if (!gaps->programs_seen || process->has_filled_stack || !process->is_in_exec ||
        !process->executable || !has_gaps(gaps, process))
        return;
    if (gaps->tracker->sees_bystanders && !process->is_target)
        return;
    gaps->expected_until = gaps->tracker->now + NEXT_START_WITHIN;
    process->has_filled_stack =
        !task_exists(task->tid) || access_fill_stack(gaps->tracker->access, task->tid, 0);
}

void stack_gaps_init(struct stack_gaps *gaps, struct tracker *tracker)
{
    *gaps = (struct stack_gaps){tracker, .expected_until = tracker->now};
    tracker_add_observer(tracker,
                         (struct process_observer){gaps, .on_exec = on_exec, .on_map = on_map});
}

void stack_gaps_note(struct stack_gaps *gaps, struct task *task, uint64_t sp,
                     const struct perf_sample *sample)
{
    const struct process *process = task->process;
    const uint64_t page = (uint64_t)getpagesize();
    const uint64_t end = sp + sample->stack_size;
    /* The kernel shortens the largest copies by what else their records hold. */
    const uint64_t room =
        MIN(gaps->tracker->rings->attr.sample_stack_user, PERF_MAX_STACK_COPY - page);
    /* With no bytes, a thread in the kernel is most likely just touching that page. */
    bool is_gap =
        sample->stack_size ? sample->stack_size < room && end % page == 0 : !sample->is_in_kernel;
    /* Each fill covers as much as a copy can hold. */
    if (!is_gap || end - task->stack_filled_at < MAX_READ_SIZE - page)
        return;
    task->stack_filled_at = end - end % page;
    if (task_exists(task->tid) &&
        access_fill_stack(gaps->tracker->access, task->tid, task->stack_filled_at))
        gaps->expected_until = MAX(gaps->expected_until, gaps->tracker->now);
    if (task->tid == process->pid && process->executable && !has_gaps(gaps, process))
        gaps->programs[gaps->programs_seen++ % MAX_PROGRAMS_WITH_GAPS] = program_of(process);
}
