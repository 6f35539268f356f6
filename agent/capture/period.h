/* Periods that do not fall into step with the work that they sample. */
#pragma once

#include <stdint.h>

/* A period for cpu-clock that is a little shorter than `period_ns`: by 0.5 to 2%, or at low rates
 * by enough for a quarter to three quarters of a sample more in each second. */
int64_t choose_timer_period(int64_t period_ns, uint64_t seed);

/* A prime within a quarter of `about`, for an event that is counted. */
int64_t choose_count_period(int64_t about, uint64_t seed);
