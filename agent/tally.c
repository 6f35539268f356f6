#include "agent/tally.h"

const char *const loss_reason_names[LOSS_REASON_COUNT] = {
    [LOSS_RING_FULL] = "ring_full",     [LOSS_MALFORMED] = "malformed",
    [LOSS_WINDOW_FULL] = "window_full", [LOSS_WORKER_DIED] = "worker_died",
    [LOSS_NOT_STORED] = "not_stored",
};

void tally_add(struct tally *sum, const struct tally *more)
{
    sum->kept += more->kept;
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        sum->lost[reason] += more->lost[reason];
    sum->excluded += more->excluded;
    sum->throttles += more->throttles;
    sum->outside += more->outside;
    sum->whole += more->whole;
    sum->inferred += more->inferred;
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
