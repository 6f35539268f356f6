/* What the parts of the supervisor all use. */
#pragma once

#include "agent/privilege/hangs.h"
#include "agent/supervisor/destinations.h"
#include "agent/supervisor/loop.h"

struct shared {
    struct loop loop;
    int proc_fd;
    int64_t started_at; /* monotonic */
    struct hangs *hangs;
    struct destinations *destinations; /* those of the present request */
};

/* A worker asks for an opener again only when its own has died or hangs, so each has one at most.
 * *opener is 0 while there is none. */
void replace_opener(const struct shared *shared, pid_t *opener, int channel, bool reads_memory);
