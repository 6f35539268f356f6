/* Turns a window into a named profile, and stores it. */
#pragma once

#include "agent/capture/event_set.h"
#include "agent/closer/storage.h"
#include "agent/tracking/describe.h"
#include "agent/window/window.h"

/* One finished window, and where it goes. */
struct closer_job {
    struct window *window; /* is used up */
    const struct modules *modules;
    const struct frame_names *names;
    const struct describer *describer;
    const struct event_set *events;
    int64_t time_ns, duration_ns;
    const char *trigger; /* the rule that called for this window, or NULL */

    const struct storage *storage;
    struct hangs *hangs;
    int channel; /* to the supervisor */
    int64_t symbolizer_deadline;
    bool has_output; /* a descriptor to write the profile to waits in the channel */
    bool shows_summary, sees_whole_host;

    void *context;
    void (*on_named)(void *context, struct profile *profile);
};

/* Gets the worker an opener of its own. `channel` must outlive the access. */
void closer_connect(struct access *access, int *channel, struct hangs *hangs);

void close_window(const struct closer_job *job);
