/* The CPU time that a target has used, by two measures of which each lacks something. The kernel's
 * accounts, as wait4 gives them, lack children that are yet to be reaped. Counting events lack the
 * end of each exit, and run on while a hypervisor has taken the CPU away. */
#pragma once

#include <sys/resource.h>

#include "agent/capture/events.h"

struct cpu_time_reading {
    pid_t pid;
    int64_t own_ns, children_ns;
};

struct cpu_time {
    int proc_fd;
    ARRAY(struct cpu_time_reading) latest;
    number_list older_children; /* their time comes to their parent too, but is not the target's */
    int64_t accounted_ns;
    number_list counter_fds; /* where the events that sample do not count the target's time */
    int64_t counted_ns, stolen_ns;
    struct host_time host; /* as of `counted_ns` */
};

void cpu_time_begin(struct cpu_time *time, const struct target *target,
                    const struct events *events);
void cpu_time_free(struct cpu_time *time);
/* Call now and then, since a process that has been reaped can no longer be read. */
void cpu_time_update(struct cpu_time *time);
/* Takes what wait4 says of the command. */
void cpu_time_end_command(struct cpu_time *time, const struct rusage *usage);
/* Since cpu_time_begin, or 0 for a target whose time is unknown. */
int64_t cpu_time_read(struct cpu_time *time, const struct events *events);
