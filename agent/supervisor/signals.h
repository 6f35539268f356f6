/* The supervisor's signals, which come through its loop. */
#pragma once

#include <signal.h>

#include "agent/supervisor/loop.h"
#include "compat/error.h"

struct signals {
    struct loop *loop;
    int fd;
    sigset_t original_mask;
    bool is_service; /* HUP asks for a reload, and USR1 and USR2 are for triggers */

    int stop_signal; /* 0 until one comes */
    bool stop_came_from_terminal, wants_reload;
    int user_signal; /* 0 until one comes; for the caller to clear */
};

/* They stay blocked even after signals_close. */
bool signals_take(struct signals *signals, struct loop *loop, bool is_service, struct error *error);
/* First reaps children as they end, until there are none or the monotonic deadline has passed. */
void signals_close(struct signals *signals, int64_t deadline);
