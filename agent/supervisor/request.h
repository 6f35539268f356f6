/* What a command asks of the supervisor. */
#pragma once

#include "agent/settings/settings.h"

struct capture_status {
    int64_t began; /* monotonic */
    uint64_t samples;
};

struct capture_request {
    /* The target, the event, the rate, the labels and the backends. The supervisor takes them over.
     */
    struct settings *settings;
    char *const *command; /* to run as the target, or NULL */

    /* When to sample. */
    int64_t delay;
    int64_t length; /* of a window; 0 for as long as the target lives */
    int64_t every;  /* one window in each such interval; 0 for back to back */
    bool repeats;

    /* Where windows go, besides the backends. */
    const char *output; /* or NULL */
    int viewer;         /* a channel that is sent a pipe for each window, or 0 */
    bool keeps_history;
    bool ships_at_once; /* rather than in supervisor_ship */
    bool shows_summary;
    const char *lock_name; /* requests with the same name and target exclude each other; or NULL */

    /* How often it may wake the host. */
    int64_t drain_interval, check_interval;
    bool drains_promptly; /* up to 1,000 times a second, for deleted programs and gaps in stacks */

    void *context;
    /* The monotonic time by which the window that is about to be cut must have its names. */
    int64_t (*symbolizer_deadline)(const struct capture_request *request, bool is_stopping);
    /* Optional. Called after each step while sampling; returns when to be called again at the
     * latest, or 0 to end the request. */
    int64_t (*on_step)(const struct capture_request *request, struct capture_status status);
    /* Optional. Makes the request that replaces this one on SIGHUP, which otherwise ends it. */
    bool (*reload)(const struct capture_request *request, struct capture_request *next,
                   struct error *error);
};
