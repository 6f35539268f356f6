/* Tells a signal that was sent to us from one that was sent to our process group or cgroup, and so
 * has reached a command too.
 *
 * The kernel does not say which it was. So a child sits beside us with its signals blocked, and we
 * look at those that wait for it. It is cat(1), so that pkill and pidof do not take it for us. */
#pragma once

#include <sys/types.h>

#include "compat/base.h"

struct witness {
    pid_t pid;     /* 0 or -1 if there is none */
    int input;     /* it ends when this is closed */
    uint64_t seen; /* signals that are yet to be asked about */
};

void witness_start(struct witness *witness);
/* Waits a moment for it. Each signal is reported once. */
bool witness_has_seen(struct witness *witness, int signal);
void witness_stop(struct witness *witness);
