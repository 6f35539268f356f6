/* Events that follow the target's threads, one for each thread and ring. */
#pragma once

#include "agent/capture/events.h"

bool threads_fit_descriptors(const struct target *target, size_t cpus);
/* Adds disabled events to events->task_events, for the rings from `first_ring` on. */
bool threads_follow(struct events *events, size_t first_ring, const struct target *target,
                    uint64_t extra_flags, struct error *error);
/* Whether there are descriptors for as many events again. */
bool threads_fit_twice(const struct events *events);
