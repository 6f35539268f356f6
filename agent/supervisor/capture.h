/* A target, its events, and the sampler that drains them. */
#pragma once

#include "agent/capture/cpu_time.h"
#include "agent/sampler/job.h"
#include "agent/supervisor/closings.h"
#include "agent/supervisor/request.h"

struct capture {
    struct shared *shared;
    struct closings *closings;
    const struct capture_request *request;
    const char *trigger; /* the rule that called for it, or NULL; set before it begins */
    struct target target;
    struct event_set events;
    struct cpu_time cpu_time;
    struct progress *progress;
    pid_t sampler, opener;
    int channel, uevent_fd;
    int64_t began, began_unix; /* the open window */
    size_t shortened_copy;     /* as the pacing's; set before it begins */
    bool is_window_large, wants_full_copy;
    bool has_readers;
};

/* Opens the events, which stay off. `command` and `is_again` are as target_open takes them. */
struct capture *capture_open(struct shared *shared, const struct capture_settings *settings,
                             struct pace limit, pid_t command, bool is_again, struct error *error);
void capture_close(struct capture *capture);

/* Starts a sampler for the request, and the events if they are not running. */
void capture_begin(struct capture *capture, const struct capture_request *request,
                   struct closings *closings);

enum cut {
    CUT_AND_GO_ON,
    CUT_AND_HAND_OVER, /* the events stay on, for another capture_begin */
    CUT_AND_STOP,
};

/* Ends the open window, and steps the loop until the sampler has cut it. */
void capture_cut(struct capture *capture, enum cut how, int64_t symbolizer_deadline);
