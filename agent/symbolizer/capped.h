/* Runs what parses a stranger's file in a child, under caps on memory and time. */
#pragma once

#include "compat/base.h"

enum capped_outcome {
    CAPPED_DONE,
    CAPPED_GAVE_UP, /* the job returned false, no child could start, or we were stopped */
    CAPPED_OVER_MEMORY,
    CAPPED_OVER_TIME,
    CAPPED_CRASHED,
    CAPPED_HUNG, /* over time, and stuck in the kernel where no signal reaches it */
};

enum capped_outcome run_capped(bool (*job)(void *context), void *context, int64_t memory_cap,
                               int64_t deadline);
/* The CPU time of this process and of the children that it has waited for. */
int64_t cpu_with_children_ns(void);
