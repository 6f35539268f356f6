/* Completes stacks that are deeper than the kernel's copy (PERF_SAMPLE_STACK_USER).
 *
 * The "cut" is where a sample's walk ran out of copied bytes, and its "outer stack" the frames from
 * there to the root. We read those from the live thread. That is later than the sample, and by then
 * they may belong to another call. So the stack is read again and again at random moments, and a
 * sample gets an outer stack only if it falls within a long streak of reads that all found the same
 * one, on a thread that seldom has brief streaks. Otherwise it stays truncated. */
#pragma once

#include "agent/tracking/tracker.h"
#include "agent/window/window.h"

struct deep;

/* `period` is the CPU time that one sample stands for. */
struct deep *deep_create(struct tracker *tracker, struct window *window, int64_t period);
void deep_destroy(struct deep *deep);

/* A sample whose walk ran out of stack. */
struct cut_sample {
    struct walk_position position;
    uint64_t sp;      /* of its leaf */
    uint32_t node;    /* of its frames under [truncated] */
    uint32_t chained; /* how many of them lie beyond `position`, by frame pointers */
    uint32_t label_set, second;
    uint8_t event;
    bool is_inferred; /* so far */
    uint64_t weight;
};

/* Counts the sample in the window, now or by the time of deep_settle. */
void deep_take(struct deep *deep, const struct task *task, const struct cut_sample *sample);
/* The monotonic time at which deep_read_stacks is due, or NEVER. */
int64_t deep_next_read(const struct deep *deep);
/* Call right after a drain. */
void deep_read_stacks(struct deep *deep);
/* Decides on all that is held, before the window closes. */
void deep_settle(struct deep *deep);
