/* What `run` does beside sampling: answering `status`, and summarizing each day of the history. */
#pragma once

#include "agent/supervisor/capture.h"
#include "agent/supervisor/control.h"

/* `capture` is NULL while nothing is sampled. */
void upkeep_describe(const struct shared *shared, const struct capture *capture,
                     const struct tally *stored, struct agent_status *status);
/* Call after each window. *last_day starts as 0. */
void upkeep_summarize(const struct shared *shared, int64_t *last_day);
