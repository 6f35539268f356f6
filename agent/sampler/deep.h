/* Completes stacks that are deeper than the kernel's copy, from the thread's live outer stack.
 *
 * That stack is read later than the sample, and may by then belong to another call. So it is read
 * again and again at random moments, and trusted only for a stretch in which it never changed, on
 * a thread that does not change it briefly. */
#pragma once

#include "agent/sampler/window.h"
#include "agent/tracking/tracker.h"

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
    uint32_t subject;
    uint8_t event;
    uint64_t weight;
};

/* Counts the sample in the window, now or by the time of deep_settle. */
void deep_take(struct deep *deep, const struct task *task, const struct cut_sample *sample);
/* The monotonic time at which deep_look is due, or NEVER. */
int64_t deep_next_look(const struct deep *deep);
/* Call right after a drain. */
void deep_look(struct deep *deep);
/* Decides on all that is held, before the window closes. */
void deep_settle(struct deep *deep);
