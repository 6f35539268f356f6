/* oldflame flush: tries now to ship all that is in the spool. */
#pragma once

#include "agent/metrics/metrics.h"

/* Returns the exit status. The deadline is monotonic. */
int command_flush(const struct shipping_settings *shipping,
                  const struct metrics_settings *agent_metrics, const struct state *state,
                  int64_t deadline);
