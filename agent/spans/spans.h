/* Labels samples with their spans: from the logs that processes keep through liboldflame-span, and
 * from what a runtime has read of the thread. */
#pragma once

#include "agent/spans/sample_clock.h"
#include "agent/tracking/describe.h"
#include "agent/tracking/tracker.h"
#include "agent/window/window.h"
#include "runtimes/thread_labels.h"

struct spans {
    struct tracker *tracker;
    const struct describer *describer;
    struct sample_clock *clock; /* without one, nothing is joined */
    uint64_t pid_namespace;
    bool keeps_times;
    size_t held_logs;
    int64_t needed_readers_at; /* for want of an exact clock */
};

void spans_init(struct spans *spans, struct tracker *tracker, const struct describer *describer,
                struct sample_clock *clock, bool keeps_times);

/* Returns the label set with the span that the task was in, and with --timestamps its thread and
 * time. Call after tracker_select, by which the process's mappings are known. `task` may be NULL.
 * `held_since` is the monotonic time until which the thread had not run on, or 0. */
uint32_t spans_refine(struct spans *spans, struct window *window, uint32_t label_set,
                      struct task *task, uint64_t record_time, int64_t held_since);
bool spans_need_readers(const struct spans *spans);
/* Returns the label set with these added. */
uint32_t spans_add_thread_labels(struct window *window, uint32_t label_set,
                                 const struct thread_labels *labels);
