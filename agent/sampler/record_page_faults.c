/* Page faults. While the budget lasts, the dense event samples every one, and each weighs 1. The
 * main event samples every Nth at all times, and weighs N where the dense one missed that fault.
 * The sum is unbiased, whichever faults the dense event happens to catch. */
#include "agent/sampler/intake.h"

struct fault {
    pid_t tid;
    uint64_t addr, time;
};

struct page_fault_recorder {
    struct recorder base;
    ARRAY(struct fault) last_dense; /* by CPU */
};

static void free_recorder(struct recorder *base)
{
    ARRAY_FREE(((struct page_fault_recorder *)base)->last_dense);
}

static struct fault fault_of(const struct perf_record *record)
{
    return (struct fault){record->tid, record->sample.addr, record->time};
}

static bool is_same_fault(struct fault a, struct fault b)
{
    return a.tid == b.tid && a.addr == b.addr &&
           MAX(a.time, b.time) - MIN(a.time, b.time) < SAME_FAULT_NS;
}

static bool is_next_dense_sample(const struct recorder *recorder, int cpu, struct fault fault)
{
    const struct rings *rings = &recorder->intake->rings;
    struct perf_record next;
    ARRAY_EACH (ring, rings->all)
        if (ring->cpu == cpu && recorder_is_dense(recorder, ring))
            return rings_peek_sample(rings, ring, &next) && is_same_fault(fault, fault_of(&next));
    return false;
}

static void take(struct recorder *base, const struct ring *ring, const struct perf_record *record)
{
    struct page_fault_recorder *recorder = (struct page_fault_recorder *)base;
    if (record->type != PERF_RECORD_SAMPLE)
        return;
    while (recorder->last_dense.count <= (size_t)ring->cpu)
        ARRAY_PUSH(recorder->last_dense, (struct fault){0});
    struct fault *last_dense = &recorder->last_dense.items[ring->cpu];
    struct fault fault = fault_of(record);
    if (recorder_is_dense(base, ring)) {
        *last_dense = fault;
        recorder_spend_dense(base);
        intake_count_sample(base->intake, base->event, record, 1);
    } else if (is_same_fault(fault, *last_dense) || is_next_dense_sample(base, ring->cpu, fault)) {
        intake_count_surplus(base->intake);
    } else {
        intake_count_sample(base->intake, base->event, record, base->events->attr.sample_period);
    }
}

const struct recorder_ops page_fault_recorder = {.size = sizeof(struct page_fault_recorder),
                                                 .free = free_recorder,
                                                 .take = take,
                                                 .after_drain = recorder_pace_dense};
