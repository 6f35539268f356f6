/* The CPU time of a command or of the processes of -p, as the kernel accounts it to them and to
 * the children that they have reaped. It includes what no event sees, such as the end of an exit.
 */
#pragma once

#include <sys/resource.h>

#include "agent/capture/target.h"

struct cpu_time_reading {
    pid_t pid;
    int64_t own_ns, children_ns;
};

struct cpu_time {
    int proc_fd;
    ARRAY(struct cpu_time_reading) latest;
    number_list older_children; /* their time comes to their parent too, but is not the target's */
    int64_t total_ns;           /* since cpu_time_begin. It lacks children that are yet to end */
};

void cpu_time_begin(struct cpu_time *time, const struct target *target);
void cpu_time_free(struct cpu_time *time);
/* Call now and then, since a process that has been reaped can no longer be read. */
void cpu_time_update(struct cpu_time *time);
/* Takes what wait4 says of the command. */
void cpu_time_end_command(struct cpu_time *time, const struct rusage *usage);
