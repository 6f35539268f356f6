#include "agent/sampler/recorder.h"

#include "agent/sampler/intake.h"
#include "compat/channel.h"
#include "compat/clock.h"

/* Less than this is what sampling leaves over by chance, and waits for a later window. */
#define LEAST_UNSAMPLED_SHARE 20
/* /proc counts in ticks of 10 ms. */
#define LEAST_UNSAMPLED_TIME (20 * NS_PER_MS)
/* Dense events come on again once this much of their allowance has come back. */
#define RESTART_ALLOWANCE (NS_PER_SECOND / 16)

static const struct recorder_ops *const recorders[] = {
    [EVENT_CPU] = &cpu_recorder,
    [EVENT_OFF_CPU] = &off_cpu_recorder,
    [EVENT_PAGE_FAULTS] = &page_fault_recorder,
    [EVENT_MEMORY] = &memory_recorder,
    [EVENT_HEAP] = &heap_recorder,
    [EVENT_CYCLES] = &pmu_recorder,
    [EVENT_INSTRUCTIONS] = &pmu_recorder,
    [EVENT_CACHE_MISSES] = &pmu_recorder,
};

struct recorder *recorder_create(struct intake *intake, const struct sampler_job *job,
                                 uint8_t event)
{
    const struct events *events = &job->events->items[event];
    assert(!event_is_dense(events->kind));
    const struct recorder_ops *ops = recorders[events->kind];
    struct recorder *recorder = allocate(1, ops->size);
    *recorder = (struct recorder){.ops = ops,
                                  .intake = intake,
                                  .events = events,
                                  .event = event,
                                  .channel = job->channel,
                                  .dense_allowance = NS_PER_SECOND,
                                  .dense_paced_at = intake->tracker.now};
    /* An earlier sampler may have left them off. */
    recorder_switch_dense(recorder, true);
    if (ops->init)
        ops->init(recorder);
    return recorder;
}

void recorder_destroy(struct recorder *recorder)
{
    if (recorder->ops->free)
        recorder->ops->free(recorder);
    free(recorder);
}

void recorder_tell(const struct recorder *recorder, enum sampler_message_kind kind, int cpu)
{
    struct sampler_message message = {kind, recorder->event, cpu};
    channel_send(recorder->channel, &message, sizeof message, -1);
}

void recorder_switch_dense(struct recorder *recorder, bool is_on)
{
    if (!recorder->events->dense || is_on == recorder->is_dense_on)
        return;
    recorder->is_dense_on = is_on;
    recorder_tell(recorder, is_on ? SAMPLER_WANTS_DENSE_ON : SAMPLER_WANTS_DENSE_OFF, -1);
}

void recorder_spend_dense(struct recorder *recorder)
{
    const struct events *dense = recorder->events->dense;
    recorder->dense_allowance -= dense->period_ns / (int64_t)dense->rings.count;
}

void recorder_pace_dense(struct recorder *recorder)
{
    int64_t now = recorder->intake->tracker.now;
    recorder->dense_allowance =
        MIN(recorder->dense_allowance + now - recorder->dense_paced_at, NS_PER_SECOND);
    recorder->dense_paced_at = now;
    recorder_switch_dense(recorder, recorder->dense_allowance >
                                        (recorder->is_dense_on ? 0 : RESTART_ALLOWANCE));
}

int64_t recorder_next_drain(const struct recorder *recorder)
{
    if (recorder->is_dense_on && recorder->dense_allowance <= 0)
        return 0;
    return recorder->ops->next_drain ? recorder->ops->next_drain(recorder) : NEVER;
}

void recorder_count_unsampled(struct recorder *recorder, uint64_t total, struct task *task)
{
    struct intake *intake = recorder->intake;
    uint64_t *counted = &intake->progress->weights[recorder->event].counted;
    uint64_t *last_total = &intake->progress->weights[recorder->event].last_total;
    uint64_t in_window = total - MIN(*last_total, total);
    uint64_t gap = total - MIN(*counted, total);
    *last_total = total;
    if (gap <= in_window / LEAST_UNSAMPLED_SHARE ||
        (recorder->events->kind == EVENT_CPU && gap < LEAST_UNSAMPLED_TIME))
        return;
    *counted = total;
    if (task && !intake_admits(intake, task))
        return;
    struct window *window = &intake->window;
    struct stack_key key = {window_marker(window, FILE_UNSAMPLED), 0, STACK_UNSAMPLED,
                            .event = recorder->event};
    key.label_set = window_label_set_of(window, intake->tracker.modules.window, task);
    window_add(window, key, 0, gap);
}
