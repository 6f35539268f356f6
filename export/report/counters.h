/* The sums of what our profiles say in a comment: "oldflame 1.0: kept=9 lost_ring_full=1". */
#pragma once

#include "export/profile.h"

#define MAX_COUNTERS 32
#define COUNTER_LOSS_PREFIX "lost_"

struct counters {
    struct counter {
        char name[40];
        uint64_t value;
    } items[MAX_COUNTERS];
    size_t count;
};

/* False if the comment is of another kind. */
bool counters_read(struct counters *counters, const char *comment);
/* Adds the comment, if there are any counters. */
void counters_write(const struct counters *counters, struct profile *profile);
