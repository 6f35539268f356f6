/* A hardware counter. The kernel keeps to -F by varying the period, and gives it with each sample.
 */
#include "agent/sampler/intake.h"

static void take(struct recorder *recorder, const struct ring *ring,
                 const struct perf_record *record)
{
    (void)ring;
    if (record->type == PERF_RECORD_SAMPLE)
        intake_count_sample(recorder->intake, recorder->event, record, record->sample.period);
    recorder->intake->window.tally.throttles += record->type == PERF_RECORD_THROTTLE;
}

const struct recorder_ops pmu_recorder = {.size = sizeof(struct recorder), .take = take};
