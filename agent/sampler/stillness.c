#include "agent/sampler/stillness.h"

/* Of the innermost part of a stack, to see whether it has changed. */
#define COMPARED_STACK 512

static bool samples_switches(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES;
}

void stillness_of_record(struct stillness *stillness, const struct perf_record *record)
{
    const struct rings *rings = stillness->rings;
    const struct ring *ring = rings->current;
    stillness->reason = STILL_UNKNOWN;
    if (!ring || !stillness->readers)
        return;
    bool has_clock = rings->attr.flags & ATTR_USE_CLOCKID;
    stillness->cpu = ring->cpu;
    stillness->tid = record->tid;
    stillness->taken_at = has_clock ? (int64_t)record->time : 0;
    stillness->is_in_kernel = record->sample.is_in_kernel;
    if (samples_switches(ring->attr))
        stillness->reason = STILL_SWITCHED;
    else if ((has_clock || !rings_have_later_sample(rings)) &&
             readers_were_woken_by(stillness->readers, ring->cpu, stillness->taken_at))
        stillness->reason = STILL_HELD;
}

void stillness_of_own_stack(struct stillness *stillness, bool is_blocked)
{
    stillness->reason = is_blocked ? STILL_IN_ITS_WAIT : STILL_UNKNOWN;
    stillness->is_in_kernel = false;
}

static void note_return(void *context, const struct perf_record *record)
{
    struct stillness *stillness = context;
    bool is_back = record->type == PERF_RECORD_SWITCH && !record->switched.is_out &&
                   record->tid == stillness->tid && (int64_t)record->time > stillness->taken_at;
    if (is_back || record->type == PERF_RECORD_LOST)
        stillness->reason = STILL_UNKNOWN;
}

bool stillness_lasts(const struct stillness *stillness)
{
    struct stillness now = *stillness;
    if (now.reason == STILL_HELD)
        return readers_still_hold(now.readers, now.cpu, now.taken_at);
    if (now.reason == STILL_SWITCHED)
        rings_look_ahead(now.rings, note_return, &now);
    return now.reason != STILL_UNKNOWN;
}

/* An idle CPU may have taken the thread on, which shows in its stack. A system call may write there
 * too, but a thread that is in one is seldom ready to go on. */
bool stillness_shows_in_stack(const struct stillness *stillness, const struct memory_reader *reader,
                              const struct memory *copy)
{
    uint8_t live[COMPARED_STACK];
    size_t size = stillness->is_in_kernel ? 0 : MIN(copy->size, sizeof live);
    bool is_same = !size || (memory_reader_read(reader, copy->address, live, size) == size &&
                             memcmp(live, copy->bytes, size) == 0);
    return is_same && stillness_lasts(stillness);
}

int64_t stillness_held_since(const struct stillness *stillness)
{
    int64_t woke_at =
        stillness->reason == STILL_HELD ? readers_woke_at(stillness->readers, stillness->cpu) : 0;
    return woke_at && stillness_lasts(stillness) ? woke_at : 0;
}
