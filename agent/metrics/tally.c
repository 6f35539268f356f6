#include "agent/metrics/tally.h"

const char *const loss_reason_names[LOSS_REASON_COUNT] = {
    [LOSS_RING_FULL] = "ring_full",     [LOSS_MALFORMED] = "malformed",
    [LOSS_WINDOW_FULL] = "window_full", [LOSS_WORKER_DIED] = "worker_died",
    [LOSS_NOT_STORED] = "not_stored",
};

const char *const span_miss_names[SPAN_MISS_COUNT] = {
    [SPAN_OVERWRITTEN] = "overwritten", [SPAN_TIME_IN_DOUBT] = "time_in_doubt",
    [SPAN_READ_LATE] = "read_late",     [SPAN_UNREADABLE] = "unreadable",
    [SPAN_WINDOW_FULL] = "window_full",
};

void tally_add(struct tally *sum, const struct tally *more)
{
    sum->kept += more->kept;
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        sum->lost[reason] += more->lost[reason];
    sum->excluded += more->excluded;
    sum->surplus += more->surplus;
    sum->throttles += more->throttles;
    sum->outside += more->outside;
    sum->whole += more->whole;
    sum->inferred += more->inferred;
    sum->in_spans += more->in_spans;
    for (int reason = 0; reason < SPAN_MISS_COUNT; reason++)
        sum->missed_spans[reason] += more->missed_spans[reason];
    sum->frames += more->frames;
    sum->named_frames += more->named_frames;
}

uint64_t tally_lost(const struct tally *tally)
{
    uint64_t lost = 0;
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        lost += tally->lost[reason];
    return lost;
}
