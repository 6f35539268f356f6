/* What the supervisor gives a sampler, and the messages between them. */
#pragma once

#include "agent/capture/event_set.h"
#include "agent/closer/storage.h"
#include "agent/privilege/access.h"
#include "agent/privilege/hangs.h"
#include "agent/sampler/depths.h"
#include "agent/settings/settings.h"

/* Monotonic times between which an event recorded nothing. While that lasts, `ended_at` is that of
 * the pause before. */
struct pause {
    int64_t began_at, ended_at;
};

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
    struct pause pauses[MAX_EVENTS]; /* the last of each; the supervisor writes them */
    struct depths depths;            /* of all samples so far */
    int64_t began_at;                /* monotonic; the supervisor writes it, before `is_sampling` */
    int64_t cut_at;                  /* where the sampler ended the last window */
    bool has_had_sampler, has_seen_exec;
    bool has_named_early; /* the last early namer found the cache lacking */
    bool is_sampling;     /* the supervisor has switched the events on */
};

#define MAX_CLOSERS 16

/* The sampler reads all of this from its own copy, made by the fork. */
struct sampler_job {
    const struct settings *settings;
    const struct storage *storage;
    const struct target *target;
    const struct event_set *events;
    struct progress *progress;
    struct hangs *hangs;
    struct worker_user user;
    int channel;
    int64_t started_at;     /* monotonic; the sampler itself may be slow to start */
    int64_t drain_interval; /* at the most */
    size_t shortened_copy;  /* by depths_choose_copy, or 0 */
    bool drains_promptly, shows_summary;
    bool has_one_window;
    const char *trigger; /* the rule that called for this capture, or NULL */
};

struct cut_order {
    int64_t began, began_unix;
    /* 0 while the events go on: the window then holds all up to the sampler's drain, however late
     * that is, and ends there. */
    int64_t stopped_at;
    int64_t symbolizer_deadline;
    uint64_t ring_losses; /* by the kernel's count, where it keeps one */
    /* What the target has used of each event since the capture began, or 0 if that is unknown. */
    uint64_t totals[MAX_EVENTS];
    bool has_output, is_last;
};

/* To the sampler. */
struct sampler_order {
    enum {
        ORDER_CUT,       /* comes with the window's channel */
        ORDER_ADD_RING,  /* comes with the event of a CPU that came online */
        ORDER_ADD_WRITER /* with the event that samples it from now on */
    } kind;
    struct cut_order cut;
    struct {
        uint8_t event;
        enum event_kind kind; /* its own, or that of its dense events */
        int cpu;
    } ring;
};

enum sampler_message_kind {
    SAMPLER_WANTS_OPENER = WANTS_OPENER,
    SAMPLER_WANTS_PRIORITY, /* for one of its readers */
    SAMPLER_WANTS_CUT,      /* of a window that has grown large */
    SAMPLER_WANTS_FULL_COPY,
    SAMPLER_WANTS_DENSE_ON,
    SAMPLER_WANTS_DENSE_OFF,
    SAMPLER_WANTS_PAUSE,
    SAMPLER_WANTS_PAUSE_ENDED,
    SAMPLER_FOUND_IDLE_CPU_THROTTLED,
    SAMPLER_NAMES_EARLY, /* comes with a channel like a window's */
};

/* To the supervisor. */
struct sampler_message {
    uint32_t kind;
    uint32_t event; /* these say which, where the kind needs that */
    int32_t cpu;
    pid_t tid;
};
