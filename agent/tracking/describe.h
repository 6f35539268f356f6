/* Learns who a sampled task is: its names, its labels, and whether it is wanted at all. */
#pragma once

#include "agent/capture/target.h"
#include "agent/tracking/tasks.h"

struct describer {
    struct access *access;
    const struct label_settings *labels;
    const struct target *filter; /* NULL where the kernel sends only the target's samples */
};

/* Returns whether the task's samples belong in the profile. Cheap when nothing has changed. */
bool describe_task(const struct describer *describer, struct tasks *tasks, struct task *task,
                   int64_t now);
