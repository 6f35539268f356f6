/* Learns who a sampled task is: its names, its labels, and whether it is wanted at all. */
#pragma once

#include "agent/capture/target.h"
#include "agent/tracking/tasks.h"

struct describer {
    struct access *access;
    const struct label_settings *labels;
    const struct target *filter; /* NULL where the kernel sends only the target's samples */
    bool has_missed_forks;       /* so a process may be the target's without our knowing */
};

/* The labels of interrupts that came while a CPU was idle. False if a rule leaves them out. */
bool describe_idle_task(const struct describer *describer, struct process *process);

/* Returns whether the task's samples belong in the profile. Cheap when nothing has changed. */
bool describe_task(const struct describer *describer, struct tasks *tasks, struct task *task,
                   int64_t now);
