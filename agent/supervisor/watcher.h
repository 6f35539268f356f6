/* The unprivileged process that measures what the triggers' rules are about, once a second. */
#pragma once

#include "agent/privilege/access.h"
#include "agent/privilege/worker.h"
#include "agent/settings/settings.h"

/* To the supervisor. */
struct watcher_message {
    enum {
        WATCHER_WANTS_OPENER = WANTS_OPENER,
        WATCHER_FOUND_RULE_TRUE,
    } kind;
    uint32_t rule;
};

pid_t watcher_start(const struct settings *settings, const struct worker_user *user, int proc_fd,
                    int channel);
