/* The supervisor's signals, which come through its loop. */
#pragma once

#include <signal.h>

#include "agent/capture/command.h"
#include "agent/supervisor/loop.h"
#include "agent/supervisor/witness.h"
#include "compat/error.h"

struct signals {
    struct loop *loop;
    int fd;
    sigset_t original_mask;
    bool is_service; /* HUP asks for a reload, and USR1 and USR2 are for triggers */

    int stop_signal; /* 0 until one comes */
    bool wants_reload;
    int user_signal; /* 0 until one comes; for the caller to clear */

    const struct command *command; /* NULL if there is none */
    struct witness witness;
    int shared_signal; /* the last that the command got without us */
    int64_t shared_at;
};

/* They stay blocked even after signals_close. */
bool signals_take(struct signals *signals, struct loop *loop, bool is_service, struct error *error);
/* From now on the command gets each signal once, and QUIT, USR1 and USR2 are for it alone. */
void signals_share(struct signals *signals, const struct command *command);
/* First reaps children as they end, until there are none or the monotonic deadline has passed. */
void signals_close(struct signals *signals, int64_t deadline);
