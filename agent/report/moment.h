/* A date, a time of day or both, as people and logs write them, with what they leave out. */
#pragma once

#include <time.h>

#include "compat/base.h"

struct moment {
    struct tm fields; /* only those that the flags name, and tm_isdst */
    int64_t nanoseconds;
    int64_t precision; /* what the last digit of its time of day counts, in nanoseconds */
    bool has_year, has_month, has_day, has_weekday, has_clock, has_zone;
    bool has_days_back; /* "today" or "yesterday" */
    bool is_last;       /* "last Monday" is never today */
    int days_back;
    int offset; /* seconds east of UTC */
};

/* Its parts may come in any order. Call tzset first. */
bool moment_parse(const char *text, struct moment *moment);
