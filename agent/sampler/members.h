/* The target's processes, for recorders that cannot wait for a record to tell of them. */
#pragma once

#include "agent/sampler/intake.h"

/* Appends all that may be the target's. */
void members_list(struct intake *intake, number_list *pids);
/* The main thread of one of those, if its samples belong in the profile; else NULL. */
struct task *members_admit(struct intake *intake, pid_t pid);

/* A process that has ended holds no memory. But where the capture ends with its target, the user
 * asks what that held last. These say whether that may come to be so, and whether it is so now. */
bool members_may_outlast(const struct intake *intake, pid_t pid, int64_t ended_at);
bool members_outlasts(const struct intake *intake, pid_t pid, int64_t ended_at);
