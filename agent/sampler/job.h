/* What the supervisor gives a sampler, and the messages between them. */
#pragma once

#include "agent/capture/events.h"
#include "agent/privilege/hangs.h"
#include "agent/supervisor/site.h"

/* Shared memory, so that it outlives a sampler that dies. */
struct progress {
    uint64_t held;                           /* samples taken since the last window was cut */
    uint64_t ring_losses;                    /* counted so far on these events */
    uint64_t held_losses[LOSS_REASON_COUNT]; /* since the last cut, of those that `held` lacks */
};

#define MAX_CLOSERS 16

/* The sampler reads all of this from its own copy, made by the fork. */
struct sampler_job {
    const struct site *site;
    const struct target *target;
    const struct events *events;
    struct progress *progress;
    bool shows_summary;
    int channel;
    struct hangs *hangs;
};

/* To the sampler, with a channel for the window. A descriptor to write the profile to waits in that
 * channel, if `has_output`. */
struct cut_order {
    int64_t time_ns, duration_ns;
    int64_t naming_deadline;
    uint64_t ring_losses;  /* by the kernel's count, where it keeps one */
    int64_t target_cpu_ns; /* 0 if unknown */
    bool has_output, is_last;
    bool only_adds_ring; /* no cut: the descriptor is the event of a CPU that came online */
};

enum report_kind {
    REPORT_WANTS_OPENER, /* comes with the channel to serve */
    REPORT_CUT,          /* the rings are free for another sampler */
    REPORT_WANTS_FOLDER, /* answered with a byte, and the folder if it could be opened */
    REPORT_STORED,
    REPORT_WANTS_STACKS, /* these two switch the stacks of --event off-cpu */
    REPORT_HAS_ENOUGH_STACKS,
};

/* To the supervisor, on the sampler's channel or a window's. */
struct report {
    uint32_t kind;
    int32_t output_errno;
    char folder_name[16];
    struct stored_copies copies;
    struct tally tally;
    struct naming_tally naming;
    struct window_health health;
};

/* For access_init, with a pointer to the channel as its context. */
bool ask_for_opener(void *channel, int opener_channel);
