/* Joins samples to the logs that processes keep through liboldflame-span. */
#pragma once

#include "agent/sampler/window.h"
#include "agent/spans/sample_clock.h"
#include "agent/tracking/describe.h"
#include "agent/tracking/tracker.h"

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

/* Call after the tracker has followed a record. Takes hold of a new log while its process lives. */
void spans_follow(struct spans *spans, const struct perf_record *record);
/* Returns the subject with the span that the task was in, and with --timestamps its thread and
 * time. Call after tracker_select, by which the process's mappings are known. `task` may be NULL.
 */
uint32_t spans_refine(struct spans *spans, struct window *window, uint32_t subject,
                      struct task *task, uint64_t record_time);

/* When a process ends or runs another program. */
void spans_forget(struct process *process);
