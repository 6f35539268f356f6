/* A recorder turns the records of one kind of event into weights in the window. All of a capture's
 * recorders share the intake, with its tracker and its window. */
#pragma once

#include "agent/sampler/job.h"
#include "agent/window/window.h"
#include "compat/perf/rings.h"

struct intake;

/* The first member of each kind's own struct. */
struct recorder {
    const struct recorder_ops *ops;
    struct intake *intake;
    const struct events *events;
    uint8_t event; /* its position in the job */
    int channel;   /* to the supervisor, which alone may steer events */
    bool is_dense_on;
    int64_t dense_allowance, dense_paced_at;
};

/* Only `size` must be set. */
struct recorder_ops {
    size_t size;
    void (*init)(struct recorder *recorder);
    void (*free)(struct recorder *recorder);
    /* A record of any type from one of its rings, before the tracker follows it. */
    void (*take)(struct recorder *recorder, const struct ring *ring,
                 const struct perf_record *record);
    /* The same for the forks, exits, renames and mappings, which only the first event brings. */
    void (*take_side_band)(struct recorder *recorder, const struct perf_record *record);
    void (*after_drain)(struct recorder *recorder);
    /* The monotonic time by which it wants the next drain. */
    int64_t (*next_drain)(const struct recorder *recorder);
    /* Counts what it holds back, before the window is cut. */
    void (*settle)(struct recorder *recorder);
    /* Copies what it still needs of the last window into the new one. */
    void (*carry_over)(struct recorder *recorder, const struct window *last,
                       bool keeps_named_frames);
    /* In the closer, once the profile has its names. */
    void (*finish)(struct profile *profile);
};

extern const struct recorder_ops cpu_recorder, off_cpu_recorder, page_fault_recorder,
    memory_recorder, heap_recorder, pmu_recorder;

struct recorder *recorder_create(struct intake *intake, const struct sampler_job *job,
                                 uint8_t event);
void recorder_destroy(struct recorder *recorder);

static inline bool recorder_is_dense(const struct recorder *recorder, const struct ring *ring)
{
    return recorder->events->dense && ring->attr == &recorder->events->dense->attr;
}

void recorder_tell(const struct recorder *recorder, enum sampler_message_kind kind, int cpu);
void recorder_switch_dense(struct recorder *recorder, bool is_on);

/* These two hold the dense events to -F samples a second for each CPU, of which one second's worth
 * can be saved up. Call the first for each dense sample, and the second after each drain. */
void recorder_spend_dense(struct recorder *recorder);
void recorder_pace_dense(struct recorder *recorder);

/* The monotonic time by which it needs its `after_drain`, or NEVER. */
int64_t recorder_next_drain(const struct recorder *recorder);

/* Counts under [unsampled] what the samples lack of `total`, which is a cut_order's. */
void recorder_count_unsampled(struct recorder *recorder, uint64_t total, struct task *task);
