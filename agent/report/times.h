/* Times as people type them. */
#pragma once

#include "compat/clock.h"
#include "compat/error.h"

/* `since` is 0 and `until` NEVER where the range is open. */
struct time_range {
    int64_t since, until;
};

#define ALL_TIME ((struct time_range){0, NEVER})

/* Each is NULL, or a time as in docs/reference.md. A day or a window that ends the range
 * is part of it, and so is a minute or a second that both begins and ends it. */
bool time_range_parse(const char *since, const char *until, int64_t now, struct time_range *range,
                      struct error *error);
/* Whether they share half of the profile, or half of the range. A `start` of 0 is unknown. */
bool time_range_takes(struct time_range range, int64_t start, int64_t end);
