/* Tells the work of interrupts on an idle CPU from the idling itself. The kernel counts both as the
 * idle task's, and in a PID namespace gives kernel threads the same number, so it takes names. */
#pragma once

#include "agent/closer/closer.h"

enum idle_verdict {
    IDLE_IDLING,
    IDLE_INTERRUPTED,
    IDLE_OTHER_TASK
};

/* `names` are those of a kernel stack, leaf first. */
enum idle_verdict judge_idle_stack(const char *const *names, size_t count, bool sees_whole_host);

/* Counts each STACK_MAYBE_IDLE of the window again, as what it is. */
void count_interrupts(const struct closer_job *job, const struct symbolizer_files *files);
