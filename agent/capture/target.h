/* What is profiled. */
#pragma once

#include <limits.h>

#include "agent/capture/settings.h"
#include "compat/proc.h"

/* The most parents that are followed up from a process. */
#define MAX_GENERATIONS 256

enum target_kind {
    TARGET_HOST,
    TARGET_PROCESSES,
    TARGET_COMMAND,
    TARGET_CGROUP
};

struct target {
    enum target_kind kind;
    int proc_fd; /* borrowed */
    number_list pids;
    size_t given_count; /* the first of `pids`; the rest were found by us */
    int64_t our_start;  /* in clock ticks. Children that are older are not part of the target */
    bool is_narrowed;   /* a host or cgroup, of which we may sample only our user's processes */
    struct {
        int fd;
        char controller[64]; /* one of its hierarchy's; "" for cgroup v2 */
        char path[PATH_MAX]; /* as /proc/PID/cgroup shows it */
    } cgroup;
};

/* `command` is the process that is about to exec one, or 0. With `is_again`, the processes of -p
 * may have exited in part, and have had children. Close it even on failure. */
bool target_open(struct target *target, const struct capture_settings *settings, pid_t command,
                 int proc_fd, bool is_again, struct error *error);
void target_close(struct target *target);
/* Lists our user's processes in the host or cgroup. False if there are none. */
bool target_narrow(struct target *target);
/* Lists anew those processes that inherit the target's events, for more events to be opened. */
void target_refresh(struct target *target);
/* Whether all the processes of -p have exited. */
bool target_has_ended(const struct target *target, int proc_fd);
