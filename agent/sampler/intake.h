/* From records to counted stacks: the path that every sample takes. */
#pragma once

#include "agent/sampler/deep.h"
#include "agent/sampler/outer_stack.h"
#include "agent/sampler/recorder.h"
#include "agent/sampler/runtime_host.h"
#include "agent/sampler/stack_gaps.h"
#include "agent/sampler/syscall_stack.h"
#include "agent/spans/spans.h"

struct intake {
    struct rings rings;
    struct tracker tracker;
    struct runtime_host runtimes;
    struct describer describer;
    struct spans spans;
    struct window window;
    struct deep *deep;
    struct stack_gaps stack_gaps;
    struct stillness stillness;
    struct live_stacks live_stacks;
    struct outer_stacks outer_stacks;
    ARRAY(struct recorder *) recorders;
    ARRAY(struct recorder *) recorder_of_ring;
    const struct target *target;
    struct task first_task; /* stands for the target under [unsampled], even once it has exited */
    struct progress *progress;
    struct register_quirks quirks;
    double max_cpu; /* 0 unless --max-cpu was given */
    bool sees_whole_host;
    int64_t window_began, next_census; /* monotonic */
    int64_t unix_offset;               /* from monotonic time, as it was when the window began */
    size_t swept_at;                   /* how many files were left by the last sweep */
    struct walk walk;
};

struct intake *intake_create(const struct sampler_job *job, struct access *access);
void intake_destroy(struct intake *intake);

/* `memory` is as rings_add takes it. `events` are those of a recorder, or its dense ones. */
void intake_add_ring(struct intake *intake, const struct events *events, int cpu, void *memory);

/* Returns the most bytes that one ring held. */
uint64_t intake_drain_rings(struct intake *intake);
/* The same, with the chores that a reader has no time for. */
uint64_t intake_drain(struct intake *intake);
/* The monotonic time by which those are due, or NEVER. */
int64_t intake_next_chore(const struct intake *intake);
/* Whether each sample is to be read while its thread stands still. */
bool intake_needs_readers(const struct intake *intake);
/* Counts all that was held back, before the window closes. Returns the time at which it ends. */
int64_t intake_settle(struct intake *intake, const struct cut_order *order);
/* Forgets the window that was just closed, and what only it needed. */
void intake_next_window(struct intake *intake);

/* For recorders. */

/* Monotonic. The sampler may have started well before the events did. */
int64_t intake_window_began(const struct intake *intake);
/* NULL for a task of another PID namespace, or one that has been reaped. */
struct task *intake_task_of(struct intake *intake, const struct perf_record *record);
/* Whether the task belongs in the profile. */
bool intake_admits(struct intake *intake, struct task *task);
/* Unwinds a sample and enters its frames in the window, without counting it. */
struct stack_key intake_stack_of(struct intake *intake, struct task *task,
                                 const struct perf_record *record);
/* The same for a stack that did not come from the kernel. `time` is monotonic, or
 * STILL_BLOCKED. */
#define STILL_BLOCKED 0
struct stack_key intake_stack_at(struct intake *intake, struct task *task,
                                 const struct walk_position *start, const uint8_t *stack,
                                 size_t stack_size, int64_t time);
/* Enters a stack and its labels, which are of the last window, in the new one. */
void intake_carry_over(struct intake *intake, const struct window *last, bool keeps_named_frames,
                       struct stack_key *stack);
/* The Unix second of a monotonic time. */
uint32_t intake_second_at(const struct intake *intake, int64_t time);
/* A record's time as a monotonic one. On RHEL 6 it is only as close as the drains are. */
int64_t intake_time_of(const struct intake *intake, const struct perf_record *record);
/* Unwinds and counts a sample, if its task belongs in the profile. */
void intake_count_sample(struct intake *intake, uint8_t event, const struct perf_record *record,
                         uint64_t weight);
void intake_count_maybe_idle(struct intake *intake, uint8_t event, const struct perf_record *record,
                             uint64_t weight);
void intake_count_surplus(struct intake *intake);
