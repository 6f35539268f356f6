/* What heads a report, on a terminal and on the page: when, how much, and how trustworthy. */
#pragma once

#include "compat/buffer.h"
#include "export/report/merge.h"

/* One unit for all of a report's amounts, so that they compare at a glance. */
struct scale {
    double divisor;
    const char *suffix; /* with its space, or "" */
    int decimals;
    double rate_divisor;
    char rate_suffix[16];
};

struct overview {
    struct buffer when;    /* and where */
    struct buffer amount;  /* how much was measured */
    struct buffer quality; /* empty for profiles that are not ours */
    struct buffer base;    /* empty unless two are compared */
    bool has_doubts;       /* about the quality */
};

const char *shown_type(const struct merge *merge);
const char *shown_unit(const struct merge *merge);
struct scale scale_for(const struct merge *merge);
void append_amount(struct buffer *out, const struct scale *scale, double amount);
void append_rate(struct buffer *out, const struct scale *scale, double rate);
/* In local time, by strftime. */
void append_time(struct buffer *out, const char *format, int64_t time_ns);
void append_times(struct buffer *out, const struct time_span *span);

void overview_build(struct overview *overview, const struct merge *merge);
void overview_free(struct overview *overview);
