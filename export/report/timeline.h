/* When the merged samples were taken, in a bounded number of slices. */
#pragma once

#include "compat/array.h"

/* Some profiles taken together. A zeroed span has none. */
struct time_span {
    size_t profiles;
    int64_t start, end; /* 0 if no profile has a time */
    double seconds;     /* the sum of their lengths */
    int64_t total;
};

struct cell {
    int64_t value;
    uint32_t sample;
};

struct time_slice {
    int64_t middle; /* of its first profile */
    struct time_span span;
    ARRAY(struct cell) cells;
    size_t tidy_count; /* of cells when they were last summed up */
};

/* A zeroed timeline is empty. */
struct timeline {
    ARRAY(struct time_slice) slices; /* oldest first */
    size_t step;                     /* how often the slices were widened */
};

void span_add(struct time_span *sum, const struct time_span *more);
/* Its total for each second. */
double span_rate(const struct time_span *span);

/* For a profile that cannot be split. Slices about as wide put those of several hosts together. */
void timeline_widen_for(struct timeline *timeline, int64_t length);
/* For one that can: where the piece of it that begins at `start` should end. */
int64_t timeline_end_of_piece(struct timeline *timeline, const struct time_span *profile,
                              int64_t start);
/* Counts a profile or a piece in, and returns the slice for its cells, which lasts until the next
 * call. */
struct time_slice *timeline_add(struct timeline *timeline, const struct time_span *profile,
                                size_t most_slices);
/* Leaves one cell for each sample, in the samples' order. */
void slice_tidy(struct time_slice *slice);
/* Whether there are several slices, and each has a time and a length. */
bool timeline_has_course(const struct timeline *timeline);
void timeline_free(struct timeline *timeline);
