#include "agent/sampler/stack_gaps.h"

#include "compat/clock.h"

#define NEXT_START_WITHIN (250 * NS_PER_MS)
#define MAX_TRIES 4
#define MAX_UNSEEN_GENERATIONS 8

static uint64_t program_at(const char *path)
{
    return hash_bytes(path, strlen(path));
}

static bool has_gaps(const struct stack_gaps *gaps, const char *path)
{
    const uint64_t program = program_at(path);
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
        !process->executable || !has_gaps(gaps, process->executable))
        return;
    if (gaps->tracker->sees_bystanders && !process->is_target)
        return;
    gaps->starts_until = gaps->tracker->now + NEXT_START_WITHIN;
    process->has_filled_stack =
        !task_exists(task->tid) || access_fill_stack(gaps->tracker->access, task->tid, 0);
}

void stack_gaps_init(struct stack_gaps *gaps, struct tracker *tracker)
{
    *gaps = (struct stack_gaps){tracker, .gaps_until = tracker->now};
    tracker_add_observer(tracker,
                         (struct process_observer){gaps, .on_exec = on_exec, .on_map = on_map});
}

static void preview(void *context, const struct perf_record *record)
{
    struct stack_gaps *gaps = context;
    if (record->type == PERF_RECORD_FORK && record->pid == record->tid)
        gaps->forks[(uint32_t)record->pid % RECENT_FORKS] =
            (struct recent_fork){record->pid, record->parent.pid};
    else if (record->type == PERF_RECORD_MMAP && gaps->starting_count < MAX_STARTING &&
             has_gaps(gaps, record->mapping.path))
        gaps->starting[gaps->starting_count++] = (struct starting){record->pid};
}

static bool will_be_target(const struct stack_gaps *gaps, pid_t pid)
{
    for (int generation = 0; generation < MAX_UNSEEN_GENERATIONS; generation++) {
        const struct recent_fork *fork = &gaps->forks[(uint32_t)pid % RECENT_FORKS];
        const struct task *task = tasks_find(&gaps->tracker->tasks, pid);
        if (task && !task->has_exited)
            return task->process->is_target;
        if (fork->pid != pid)
            break;
        pid = fork->parent;
    }
    return false;
}

void stack_gaps_catch_starts(struct stack_gaps *gaps, struct rings *rings, int64_t now)
{
    rings_preview(rings, preview, gaps);
    for (size_t i = gaps->starting_count; i-- > 0;) {
        struct starting *each = &gaps->starting[i];
        bool is_ours = !gaps->tracker->sees_bystanders || will_be_target(gaps, each->pid);
        if (is_ours)
            gaps->starts_until = now + NEXT_START_WITHIN;
        if (!is_ours || !task_exists(each->pid) ||
            access_fill_stack(gaps->tracker->access, each->pid, 0) || ++each->tries == MAX_TRIES)
            *each = gaps->starting[--gaps->starting_count];
    }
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
    /* Then this sample most likely came just before that fill, and is no sign of more. */
    const bool was_caught = process->has_filled_stack && !task->stack_filled_at;
    task->stack_filled_at = end - end % page;
    if (task_exists(task->tid) &&
        access_fill_stack(gaps->tracker->access, task->tid, task->stack_filled_at) && !was_caught)
        gaps->gaps_until = gaps->tracker->now;
    if (task->tid != process->pid || !process->executable || has_gaps(gaps, process->executable))
        return;
    gaps->programs[gaps->programs_seen++ % MAX_PROGRAMS_WITH_GAPS] =
        program_at(process->executable);
    gaps->starts_until = gaps->tracker->now + NEXT_START_WITHIN;
}
