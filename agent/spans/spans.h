/* Joins samples to the logs that processes keep through liboldflame-span. */
#pragma once

#include "agent/spans/sample_clock.h"
#include "agent/tracking/describe.h"
#include "agent/tracking/tracker.h"
#include "agent/window/window.h"

struct spans {
    struct tracker *tracker;
    const struct describer *describer;
    struct sample_clock *clock; /* without one, nothing is joined */
    uint64_t pid_namespace;
    bool keeps_times;
    size_t held_logs;
};

void spans_init(struct spans *spans, struct tracker *tracker, const struct describer *describer,
                struct sample_clock *clock, bool keeps_times);

/* Returns the label set with the span that the task was in, and with --timestamps its thread and
 * time. Call after tracker_select, by which the process's mappings are known. `task` may be NULL.
 */
uint32_t spans_refine(struct spans *spans, struct window *window, uint32_t label_set,
                      struct task *task, uint64_t record_time);
