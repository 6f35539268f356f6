/* Time off the CPU. Every switch is recorded, so each wait's length is exact. Stacks cost far more,
 * and past a budget only some waits have one; the others share those of the same thread's waits of
 * about the same length, and are labelled as inferred. */
#pragma once

#include "agent/sampler/job.h"
#include "agent/sampler/window.h"
#include "runtimes/names.h"

struct waits;

struct waits *waits_create(struct window *window, const struct sampler_job *job);
void waits_destroy(struct waits *waits);

/* The stack of a thread that is about to leave the CPU. With `tid` 0, one that was of no use. */
void waits_take_stack(struct waits *waits, pid_t tid, struct stack_key stack);
void waits_leave(struct waits *waits, pid_t tid, uint64_t time, uint32_t subject,
                 bool is_preempted);
/* Returns whether this ended a wait. */
bool waits_return(struct waits *waits, pid_t tid, uint64_t time);
/* After a loss, any thread may have come and gone unseen. */
void waits_doubt_all(struct waits *waits);

/* Call after each drain. Stops and restarts the taking of stacks, to keep to the budget. */
void waits_pace(struct waits *waits, int64_t now);
/* Counts all waiting up to now, before the window closes. */
void waits_settle(struct waits *waits, const struct tasks *tasks, int64_t now);
/* Empties the window, but for the stacks of threads that are still waiting. */
void waits_next_window(struct waits *waits, struct modules *modules, bool keeps_named_frames);

/* RHEL 7 does not say why a thread left the CPU, but the names in its kernel stack do. */
void label_preemptions(struct profile *profile);
