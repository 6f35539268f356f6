/* When the merged samples were taken, in a bounded number of slices. */
#pragma once

#include "compat/array.h"

/* Some profiles taken together. A zeroed span has none. */
struct time_span {
    size_t profiles;
    int64_t start, end; /* 0 if no profile has a time */
    double seconds;     /* the sum of their lengths */
    int64_t total;
    double hosts; /* how many were profiled side by side; 0 stands for 1 */
};

struct cell {
    int64_t value;
    uint32_t sample;
};

struct time_slice {
    int64_t middle; /* of its first profile */
    struct time_span span;
    ARRAY(struct cell) cells;
    ARRAY(uint32_t) hosts;
    size_t tidy_count; /* of cells when they were last summed up */
};

/* A zeroed timeline is empty. */
struct timeline {
    ARRAY(struct time_slice) slices; /* oldest first */
    ARRAY(uint32_t) last_cells;      /* by sample: where in its slice the last one went */
    size_t step;                     /* how often the slices were widened */
};

void span_add(struct time_span *sum, const struct time_span *more);
/* In seconds, of which those of hosts that ran side by side count once. */
double span_length(const struct time_span *span);
/* Its total for each of those seconds. */
double span_rate(const struct time_span *span);

/* Saves cutting up the first profiles of a long time finely. */
void timeline_expect(struct timeline *timeline, int64_t length);
/* For a profile that cannot be split. Slices about as wide put those of several hosts together. */
void timeline_widen_for(struct timeline *timeline, int64_t length);
/* For one that can: where the piece of it that begins at `start` should end. */
int64_t timeline_end_of_piece(struct timeline *timeline, const struct time_span *profile,
                              int64_t start);
/* Counts a profile or a piece in, and returns the slice for its cells, which lasts until the next
 * call. */
struct time_slice *timeline_add(struct timeline *timeline, const struct time_span *profile,
                                size_t most_slices);
/* Joins it with the sample's last one, if that is in this slice. */
void slice_add_cell(struct timeline *timeline, struct time_slice *slice, struct cell cell);
void slice_add_host(struct time_slice *slice, uint32_t host);
/* Leaves one cell for each sample, in the samples' order. */
void slice_tidy(struct time_slice *slice);
/* Whether there are several slices, and each has a time and a length. */
bool timeline_has_course(const struct timeline *timeline);
void timeline_free(struct timeline *timeline);
