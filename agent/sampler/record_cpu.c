/* CPU time. The timers run faster than -F, out of step with the work, and their samples are thinned
 * to that rate, so that each weighs exactly one period.
 *
 * Where each thread has a timer of its own, a short-lived one ends before that fires. While such
 * threads matter a fast clock runs too, and its samples stand in for the first few of each thread.
 */
#include "agent/sampler/intake.h"
#include "agent/sampler/thinner.h"

/* After this many periods, the part of one that a thread leaves over is small beside the rest. */
#define YOUNG_PERIODS 8
/* The fast clock slows all of the target, so short threads must have this share of its time. */
#define SHORT_SHARE 10
/* How much of their time is remembered. Twice this is where a capture starts. */
#define SHORT_TIME_TO_SWITCH_ON (12 * NS_PER_MS)

struct cpu_recorder {
    struct recorder base;
    struct thinner thinner, fast_thinner;
    int64_t short_time;   /* rises with the time of short threads, and falls with that of others */
    ARRAY(bool) was_idle; /* by CPU, at its last sample */
};

static struct thinner thinner_for(const struct events *timer, int64_t period_ns)
{
    return thinner_make(timer->attr.sample_period, (uint64_t)period_ns, random_seed());
}

static void init(struct recorder *base)
{
    struct cpu_recorder *recorder = (struct cpu_recorder *)base;
    const struct events *events = base->events;
    recorder->thinner = thinner_for(events, events->period_ns);
    if (events->dense)
        recorder->fast_thinner = thinner_for(events->dense, events->period_ns);
    recorder->short_time = 2 * SHORT_TIME_TO_SWITCH_ON;
}

static void free_recorder(struct recorder *base)
{
    ARRAY_FREE(((struct cpu_recorder *)base)->was_idle);
}

static void add_short_time(struct cpu_recorder *recorder, int64_t time)
{
    recorder->short_time = MAX(MIN(recorder->short_time + time, 2 * SHORT_TIME_TO_SWITCH_ON), 0);
}

static bool wants_fast_sample(struct cpu_recorder *recorder, struct task *task)
{
    if (!task || task->clock_samples >= YOUNG_PERIODS)
        return false;
    task->has_fast_sample = true;
    return thinner_keeps(&recorder->fast_thinner);
}

/* False if the fast clock has sampled the period that this sample ends. */
static bool ends_unseen_period(struct cpu_recorder *recorder, struct task *task)
{
    if (!task)
        return true;
    bool was_seen = task->has_fast_sample;
    task->has_fast_sample = false;
    if (task->clock_samples < YOUNG_PERIODS)
        task->clock_samples++;
    else
        add_short_time(recorder, -recorder->base.events->period_ns / SHORT_SHARE);
    return !was_seen;
}

/* RHEL 6 gives the idle task of the second CPU the number 1. */
static bool may_be_idle(const struct recorder *recorder, const struct perf_record *record)
{
    return !(recorder->events->attr.flags & ATTR_EXCLUDE_IDLE) &&
           (record->pid == 0 || record->pid == 1) && record->sample.is_in_kernel &&
           !record->sample.registers && !record->sample.user_chain.count;
}

static void take_sample(struct cpu_recorder *recorder, const struct ring *ring,
                        const struct perf_record *record)
{
    struct recorder *base = &recorder->base;
    struct intake *intake = base->intake;
    uint64_t weight = (uint64_t)base->events->period_ns;
    bool is_idle = recorder->was_idle.items[ring->cpu] = may_be_idle(base, record);
    bool is_kept;
    if (!base->events->dense)
        is_kept = thinner_keeps(&recorder->thinner);
    else if (recorder_is_dense(base, ring))
        is_kept = wants_fast_sample(recorder, intake_task_of(intake, record));
    else
        is_kept = ends_unseen_period(recorder, intake_task_of(intake, record)) &&
                  thinner_keeps(&recorder->thinner);
    if (!is_kept)
        intake_count_surplus(intake);
    else if (is_idle)
        intake_count_maybe_idle(intake, base->event, record, weight);
    else
        intake_count_sample(intake, base->event, record, weight);
}

static void take_exit(struct cpu_recorder *recorder, const struct perf_record *record)
{
    const struct task *task = tasks_find(&recorder->base.intake->tracker.tasks, record->tid);
    if (!task || task->clock_samples >= YOUNG_PERIODS)
        return;
    /* On average half a period ends with it, but not more than it has lived. */
    uint64_t left_over = (uint64_t)recorder->base.events->period_ns / 2;
    if (task->forked_at && record->time > task->forked_at)
        left_over = MIN(left_over, record->time - task->forked_at);
    add_short_time(recorder, (int64_t)left_over);
}

static void take(struct recorder *base, const struct ring *ring, const struct perf_record *record)
{
    struct cpu_recorder *recorder = (struct cpu_recorder *)base;
    while (recorder->was_idle.count <= (size_t)ring->cpu)
        ARRAY_PUSH(recorder->was_idle, false);
    if (record->type == PERF_RECORD_SAMPLE)
        take_sample(recorder, ring, record);
    else if (record->type == PERF_RECORD_EXIT && base->events->dense)
        take_exit(recorder, record);
    /* The kernel limits samples between two ticks, and an idle CPU may have no tick for long. */
    else if (record->type == PERF_RECORD_THROTTLE && recorder->was_idle.items[ring->cpu])
        recorder_tell(base, SAMPLER_FOUND_IDLE_CPU_THROTTLED, ring->cpu);
    else if (record->type == PERF_RECORD_THROTTLE && !recorder_is_dense(base, ring))
        base->intake->window.tally.throttles++;
}

static void after_drain(struct recorder *base)
{
    const struct cpu_recorder *recorder = (const struct cpu_recorder *)base;
    recorder_switch_dense(base,
                          recorder->short_time > (base->is_dense_on ? 0 : SHORT_TIME_TO_SWITCH_ON));
}

const struct recorder_ops cpu_recorder = {.size = sizeof(struct cpu_recorder),
                                          .init = init,
                                          .free = free_recorder,
                                          .take = take,
                                          .after_drain = after_drain};
