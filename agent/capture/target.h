/* What is profiled. */
#pragma once

#include <limits.h>

#include "agent/capture/settings.h"
#include "compat/proc.h"

enum target_kind {
    TARGET_HOST,
    TARGET_PROCESSES,
    TARGET_COMMAND,
    TARGET_CGROUP
};

struct target {
    enum target_kind kind;
    number_list pids;
    struct {
        int fd;
        char controller[64]; /* one of its hierarchy's; "" for cgroup v2 */
        char path[PATH_MAX]; /* as /proc/PID/cgroup shows it */
    } cgroup;
};

/* `command` is the process that is about to exec one, or 0. Close it even on failure. */
bool target_open(struct target *target, const struct capture_settings *settings, pid_t command,
                 int proc_fd, struct error *error);
void target_close(struct target *target);
/* Whether all the processes of -p have exited. */
bool target_has_ended(const struct target *target, int proc_fd);
