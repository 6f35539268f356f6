/* What a program says that one of its threads is working for. */
#pragma once

#include "compat/base.h"

enum {
    TRACE_ID_BYTES = 16,
    SPAN_ID_BYTES = 8,
    MAX_THREAD_LABELS = 16,
};

/* A zeroed one is empty. */
struct thread_labels {
    char trace_id[2 * TRACE_ID_BYTES + 1], span_id[2 * SPAN_ID_BYTES + 1]; /* in hex, or "" */
    size_t count;
    char lines[1024]; /* of KEY=VALUE */
};

/* All zeros stand for no span. */
void thread_labels_set_ids(struct thread_labels *labels, const uint8_t trace_id[TRACE_ID_BYTES],
                           const uint8_t span_id[SPAN_ID_BYTES]);
/* Takes any text, and changes it. A label is left out if it has no room or is there already. */
void thread_labels_add(struct thread_labels *labels, char *key, char *value);

static inline bool thread_labels_are_empty(const struct thread_labels *labels)
{
    return !labels->count && !labels->trace_id[0] && !labels->span_id[0];
}
