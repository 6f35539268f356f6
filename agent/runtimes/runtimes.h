/* Finds the runtimes in sampled processes, and lets them take part in walks. */
#pragma once

#include "agent/runtimes/runtime.h"
#include "agent/tracking/tracker.h"

#define MAX_RUNTIMES 3

struct urgency {
    int64_t sampled_at; /* the last sample that could not wait */
    bool is_awaited;    /* the sampler sleeps on this ring's CPU */
};

struct runtimes {
    struct tracker *tracker;
    struct generated_code hooks;
    struct frame_names names;
    ARRAY(struct hosted *) hosted;
    ARRAY(uint64_t) complaints;       /* hashes of the messages that were shown */
    int64_t sampled_at[MAX_RUNTIMES]; /* monotonic; 0 if never */
    ARRAY(struct urgency) urgency;    /* by ring */
    /* Of the samples that were awaited, for prompt.c to judge by and reset. */
    uint32_t awaited, awaited_in_vain;
    int64_t longest_wait;
};

/* A zeroed one, which was never given to this, finds nothing. */
void runtimes_init(struct runtimes *runtimes, struct tracker *tracker);
/* After the tracker is freed. */
void runtimes_free(struct runtimes *runtimes);

/* Call these two around the walk of the tracker's selected task, inside its guard. The second
 * returns whether the stack is now inferred, and is needed only if the process has `hosted`. */
void runtimes_enter(struct runtimes *runtimes, uint64_t record_time);
bool runtimes_finish(struct runtimes *runtimes, const struct runtime_sample *sample);

/* How long samples may wait in the rings: DELAY_NONE, a time, or NEVER. */
int64_t runtimes_max_delay(const struct runtimes *runtimes);
/* Completes the names of this window's frames, before it is closed. */
void runtimes_settle(struct runtimes *runtimes);
void runtimes_next_window(struct runtimes *runtimes);

/* Appends a line for each runtime in the selected task's process. */
void runtimes_describe(struct runtimes *runtimes, struct buffer *out);

/* When a process ends or runs another program. */
void runtimes_forget(struct process *process);
/* When its space was read anew after a loss. Learning a runtime again costs enough to cause the
 * next loss, so it is forgotten only if the process may have run another program since `before`. */
void runtimes_recheck(struct process *process, const struct space *before);
