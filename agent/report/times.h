/* Times as people type them. */
#pragma once

#include "compat/clock.h"
#include "compat/error.h"

/* `since` is 0 and `until` NEVER where the range is open. */
struct time_range {
    int64_t since, until;
};

#define ALL_TIME ((struct time_range){0, NEVER})

/* Each is NULL, "now", an age such as "15m", or a date, a time of day or both, in local time unless
 * a zone follows. A time of day is the latest such time; for `until`, the first after `since`. */
bool time_range_parse(const char *since, const char *until, int64_t now, struct time_range *range,
                      struct error *error);
/* Whether they share half of the profile, or half of the range. A `start` of 0 is unknown. */
bool time_range_takes(struct time_range range, int64_t start, int64_t end);
