/* Counters and gauges, in Prometheus's text format and in a form that we can read back. */
#pragma once

#include "compat/buffer.h"
#include "compat/string_table.h"

/* Past this, new series are not kept. */
#define MAX_METRIC_SERIES 4096

/* A name that ends in _total is a counter's. */
struct metric {
    const char *name, *help;
    struct {
        const char *key, *value;
    } labels[2]; /* unused ones are NULL */
};

struct metric_series {
    const char *name, *labels, *help; /* the labels as written: {key="value"} */
    double value;
    int64_t changed; /* Unix seconds */
};

/* A zeroed set is empty. */
struct metrics {
    ARRAY(struct metric_series) series;
    struct index index;
    struct string_table texts;
};

void metrics_free(struct metrics *metrics);
bool metrics_has(const struct metrics *metrics, const struct metric *metric);
/* Adds to a counter, or sets a gauge. */
void metrics_record(struct metrics *metrics, const struct metric *metric, double value);
/* Records each series of `more`. */
void metrics_merge(struct metrics *metrics, const struct metrics *more);

void metrics_print(const struct metrics *metrics, struct buffer *out);
void metrics_save(const struct metrics *metrics, struct buffer *out);
/* Cuts up what metrics_save wrote. Skips damaged lines, and series last recorded before `since`. */
void metrics_load(struct metrics *metrics, char *saved, int64_t since);
