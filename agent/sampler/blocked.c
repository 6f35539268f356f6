#include "agent/sampler/blocked.h"

#include "agent/sampler/members.h"

#define USUAL_STACK_SIZE (64 * KIB)
#define MAX_STACK_SIZE MIB
#define MAX_KERNEL_NAMES 64

void thread_walk_begin(struct thread_walk *walk, struct intake *intake)
{
    thread_walk_free(walk);
    members_list(intake, &walk->pids);
}

void thread_walk_free(struct thread_walk *walk)
{
    ARRAY_FREE(walk->pids);
    ARRAY_FREE(walk->tids);
}

bool thread_walk_has_ended(const struct thread_walk *walk)
{
    return !walk->pids.count && !walk->tids.count;
}

struct task *thread_walk_step(struct thread_walk *walk, struct intake *intake)
{
    if (walk->tids.count) {
        pid_t tid = walk->tids.items[--walk->tids.count];
        struct task *task =
            task_exists(tid) ? tasks_get(&intake->tracker.tasks, walk->pid, tid) : NULL;
        return task && intake_admits(intake, task) ? task : NULL;
    }
    walk->pid = walk->pids.items[--walk->pids.count];
    if (members_admit(intake, walk->pid))
        access_list(intake->tracker.access, walk->pid, &walk->tids);
    return NULL;
}

static struct stack_key walk_user_stack(struct intake *intake, struct task *task,
                                        const struct task_wait *wait, size_t most)
{
    struct walk_position start = {.machine =
                                      machine_of_process((wait->sp | wait->pc) <= UINT32_MAX)};
    if (!start.machine)
        return (struct stack_key){NO_NODE};
    start.registers.pc = wait->pc;
    register_set(&start.registers, start.machine->sp, wait->sp);
    /* Wiped after use, since the workers that parse users' files are our forks. */
    static uint8_t bytes[MAX_STACK_SIZE];
    const struct memory_reader memory = {intake->tracker.access, task->tid, -1};
    size_t size = memory_reader_read(&memory, wait->sp, bytes, most);
    struct stack_key stack = intake_stack_at(intake, task, &start, bytes, size, STILL_BLOCKED);
    memset(bytes, 0, size);
    return stack;
}

static uint32_t add_kernel_names(struct intake *intake, uint32_t node, char *names)
{
    struct frame frames[MAX_KERNEL_NAMES];
    size_t count = 0;
    for (char *name; count < COUNT_OF(frames) && (name = strsep(&names, "\n")) && *name;) {
        frames[count] = named_frame(0, frame_names_add(&intake->runtimes.names, name, "", 0), 0);
        frames[count++].file = FILE_KERNEL_NAME;
    }
    return window_extend(&intake->window, node, frames, count);
}

bool read_blocked_stack(struct intake *intake, struct task *task, struct stack_key *stack)
{
    struct task_wait wait;
    if (!access_wait(intake->tracker.access, task->tid, &wait))
        return false;
    /* A kernel thread has no user side. */
    *stack = (struct stack_key){*wait.kernel_functions ? ROOT_NODE : NO_NODE};
    if (wait.pc) {
        *stack = walk_user_stack(intake, task, &wait, USUAL_STACK_SIZE);
        if (intake->walk.end == WALK_COPY_ENDED)
            *stack = walk_user_stack(intake, task, &wait, MAX_STACK_SIZE);
    }
    stack->node = add_kernel_names(intake, stack->node, wait.kernel_functions);
    return true;
}
