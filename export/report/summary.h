/* Many windows of one agent in a form that is quick to merge: each distinct stack once, and for
 * each window only its amounts. It is a cache, and holds nothing that the windows lack. */
#pragma once

#include "export/report/merge.h"
#include "export/store.h"

struct summary_window {
    int64_t filed_at; /* these two are as in its file's name */
    uint32_t checksum;
    bool is_left_out; /* it is unlike the others, or there was no room: read its file */
    int64_t time_ns, duration_ns, period;
    double magnitude;  /* the sum of its values */
    size_t start, end; /* in `cells` */
};

/* A zeroed one is empty. */
struct summary {
    struct pool pool;                     /* with one comment for each window, and no values */
    ARRAY(struct summary_window) windows; /* in the order of their adding */
    struct index window_index;
    struct buffer cells;
};

void summary_free(struct summary *summary);

/* Or NULL. */
const struct summary_window *summary_find(const struct summary *summary, const struct entry *entry);
void summary_add(struct summary *summary, const struct entry *entry, const struct profile *window);

void summary_encode(const struct summary *summary, struct buffer *out);
/* Into an empty one, which a failure leaves empty. */
bool summary_decode(const void *bytes, size_t size, struct summary *out);

/* As merge_add of each of these windows, whole. The merge must not be one of KEEP_ALL. */
bool merge_add_summarized(struct merge *merge, const struct summary *summary,
                          const struct summary_window *const *windows, size_t count, enum side side,
                          struct error *error);
