/* Sizes and durations as people type them: "256M", "1.5 GiB", "10 seconds", "1h30m". */
#pragma once

#include "compat/buffer.h"

enum quantity_kind {
    QUANTITY_SIZE,     /* in bytes */
    QUANTITY_DURATION, /* in nanoseconds; a month is 30 days and a year 365 */
};

struct quantity {
    double amount;
    bool has_unit; /* without one, the number was taken for bytes or seconds */
    /* Of a term whose unit is just "m" or "M" and that no hours or seconds stand beside, as in "6m"
     * or "1y6M": it could be meant as months. */
    char lone_m;
    double lone_m_number;
};

bool quantity_parse(enum quantity_kind kind, const char *text, struct quantity *out);
/* In the largest unit that divides it. */
void quantity_print(enum quantity_kind kind, int64_t amount, struct buffer *out);
