/* Joins the runtimes library to the tracker: finds the runtimes in sampled processes, gives them
 * what they read, and lets them take part in walks. */
#pragma once

#include "agent/sampler/stillness.h"
#include "agent/tracking/tracker.h"
#include "runtimes/runtimes.h"

struct runtime_host {
    struct tracker *tracker;
    struct runtimes runtimes;
    struct generated_code hooks;
    struct frame_names names;
    ARRAY(struct hosted_process *) processes;
    const struct stillness *stillness;
    uint64_t record_time; /* of the sample in hand */
};

/* A zeroed one, which was never given to this, finds nothing. */
void runtime_host_init(struct runtime_host *host, struct tracker *tracker,
                       const struct stillness *stillness);
/* After the tracker is freed. */
void runtime_host_free(struct runtime_host *host);

/* Call these two around the walk of the tracker's selected task, inside its guard. */
void runtime_host_enter(struct runtime_host *host, uint64_t record_time);
enum added_frames runtime_host_finish(struct runtime_host *host,
                                      const struct runtime_sample *sample);
/* As attachments_read_labels. It comes after them. */
bool runtime_host_read_labels(struct runtime_host *host, const struct runtime_sample *sample,
                              struct thread_labels *labels);

/* Whether a runtime that was sampled lately can be read only while its thread stands still. */
bool runtime_host_needs_readers(const struct runtime_host *host);
/* Completes the names of this window's frames, before it is closed. */
void runtime_host_settle(struct runtime_host *host);
void runtime_host_next_window(struct runtime_host *host);

/* Appends a line for each runtime in the selected task's process, and lets go of them. */
void runtime_host_describe(struct runtime_host *host, struct buffer *out);
