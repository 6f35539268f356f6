/* Joins the runtimes library to the tracker: finds the runtimes in sampled processes, gives them
 * what they read, and lets them take part in walks. */
#pragma once

#include "agent/tracking/tracker.h"
#include "runtimes/runtimes.h"

struct urgency {
    int64_t sampled_at; /* the last sample that could not wait */
    bool is_awaited;    /* the sampler sleeps on this ring's CPU */
};

struct runtime_host {
    struct tracker *tracker;
    struct runtimes runtimes;
    struct generated_code hooks;
    struct frame_names names;
    ARRAY(struct hosted_process *) processes;
    ARRAY(struct urgency) urgency; /* by ring */
    /* Of the samples that were awaited, for wakeup.c to judge by and reset. */
    uint32_t awaited, awaited_in_vain;
    int64_t longest_wait;
};

/* A zeroed one, which was never given to this, finds nothing. */
void runtime_host_init(struct runtime_host *host, struct tracker *tracker);
/* After the tracker is freed. */
void runtime_host_free(struct runtime_host *host);

/* Call these two around the walk of the tracker's selected task, inside its guard. The second
 * returns whether the stack is now inferred, and is needed only if the process has `hosted`. */
void runtime_host_enter(struct runtime_host *host, uint64_t record_time);
bool runtime_host_finish(struct runtime_host *host, const struct runtime_sample *sample);

/* How long samples may wait in the rings: DELAY_NONE, a time, or NEVER. */
int64_t runtime_host_max_delay(const struct runtime_host *host);
/* Completes the names of this window's frames, before it is closed. */
void runtime_host_settle(struct runtime_host *host);
void runtime_host_next_window(struct runtime_host *host);

/* Appends a line for each runtime in the selected task's process, and lets go of them. */
void runtime_host_describe(struct runtime_host *host, struct buffer *out);
