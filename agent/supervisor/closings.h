/* The windows that have been cut and are on their way to being stored. Each has a channel to the
 * worker that closes it. */
#pragma once

#include "agent/supervisor/shared.h"

struct closing;

struct closings {
    struct shared *shared;
    ARRAY(struct closing *) open;  /* the oldest first */
    uint64_t last_begun, last_cut; /* numbers of closings */
    struct tally stored;           /* of all windows so far */
    bool has_failed;
    int64_t reader_deadline; /* until when a FIFO of -o may wait for its reader; monotonic */
    int viewer;              /* a channel that is sent a pipe for each window, or -1 */

    void *context;
    /* The window's counts have come to the metrics, as stored or as lost. */
    void (*on_counted)(void *context);
    /* Its worker has done what follows the storing too, and ended. */
    void (*on_ended)(void *context);
};

/* Gives up those that are still open. */
void closings_free(struct closings *closings);

/* Returns the worker's end of a new window's channel, or -1. With *has_output, a descriptor to
 * write the profile to waits in it. */
int closings_begin(struct closings *closings, bool *has_output);
/* Takes over the channel of a worker that names a part of the open window, and stores nothing. */
void closings_serve_early(struct closings *closings, int channel);
/* Whether the newest still waits for the sampler to cut it. */
bool closings_await_cut(const struct closings *closings);
/* Whether none is still on its way to the disk. */
bool closings_are_stored(const struct closings *closings);
/* These count the window as lost, unless it is stored. */
void closings_give_up_newest(struct closings *closings);
void closings_give_up_oldest(struct closings *closings);
