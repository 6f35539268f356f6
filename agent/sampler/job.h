/* What the supervisor gives a sampler, and the messages between them. */
#pragma once

#include "agent/capture/events.h"
#include "agent/privilege/hangs.h"
#include "agent/supervisor/site.h"

/* A profile has one value for each, after samples/count. */
#define MAX_EVENTS (PROFILE_MAX_VALUE_TYPES - 1)

/* Shared memory, so that it outlives a sampler that dies. */
struct progress {
    struct {
        uint64_t samples, surplus;
        uint64_t losses[LOSS_REASON_COUNT]; /* of those that `samples` lacks */
    } held;                                 /* since the last window was cut */
    uint64_t ring_losses;                   /* counted so far on these events */
    struct {
        uint64_t counted;    /* in all windows so far, or left out by a rule */
        uint64_t last_total; /* of the last cut_order */
    } weights[MAX_EVENTS];
    bool has_had_sampler, has_seen_exec;
};

#define MAX_CLOSERS 16

/* The sampler reads all of this from its own copy, made by the fork. */
struct sampler_job {
    const struct site *site;
    const struct target *target;
    const struct events *events; /* an array */
    size_t event_count;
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
    uint64_t ring_losses; /* by the kernel's count, where it keeps one */
    /* What the target has used of each event since the capture began, or 0 if that is unknown. */
    uint64_t totals[MAX_EVENTS];
    bool has_output, is_last;
    /* With `only_adds_ring` there is no cut: the descriptor is the event of a CPU that came online.
     */
    bool only_adds_ring;
    struct {
        uint8_t event;
        bool is_dense;
        int cpu;
    } ring;
};

enum report_kind {
    REPORT_WANTS_OPENER, /* comes with the channel to serve */
    REPORT_CUT,          /* the rings are free for another sampler */
    REPORT_WANTS_FOLDER, /* answered with a byte, and the folder if it could be opened */
    REPORT_STORED,
    REPORT_WANTS_DENSE_ON,
    REPORT_WANTS_DENSE_OFF,
    REPORT_IDLE_CPU_THROTTLED,
};

/* To the supervisor, on the sampler's channel or a window's. */
struct report {
    uint32_t kind;
    uint32_t event; /* these two say which, where the kind needs that */
    int32_t cpu;
    int32_t output_errno;
    char folder_name[16];
    struct stored_copies copies;
    struct tally tally;
    struct naming_tally naming;
    struct window_health health;
};

/* For access_init, with a pointer to the channel as its context. */
bool ask_for_opener(void *channel, int opener_channel);
