/* Threads that are blocked and so write no record: finds them, and reads their stacks from /proc.
 */
#pragma once

#include "agent/sampler/intake.h"

/* A walk over the target's threads that can be broken off and resumed. A zeroed one has ended. */
struct thread_walk {
    number_list pids, tids; /* what is left; the second is of `pid` */
    pid_t pid;
};

void thread_walk_begin(struct thread_walk *walk, struct intake *intake);
void thread_walk_free(struct thread_walk *walk);
bool thread_walk_has_ended(const struct thread_walk *walk);
/* One step, which gives NULL where it found no thread that belongs in the profile. */
struct task *thread_walk_step(struct thread_walk *walk, struct intake *intake);

/* False if the thread is not blocked. The stack has NO_NODE if we may not read it, and is right
 * only if the thread has not run until the call's end. */
bool read_blocked_stack(struct intake *intake, struct task *task, struct stack_key *stack);
