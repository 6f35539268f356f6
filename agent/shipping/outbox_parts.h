/* The outbox's insides, for the shippers and the metrics. */
#pragma once

#include "agent/shipping/outbox.h"
#include "export/backends/backend.h"

enum outbox_folder {
    FOLDER_SPOOL,
    FOLDER_REFUSED,
    FOLDER_DAMAGED,
    FOLDER_HISTORY,
    FOLDER_SYMBOLS,
    FOLDER_COUNT,
};

extern const char *const outbox_folder_names[FOLDER_COUNT];

enum shipping_event {
    EVENT_DELIVERED,
    EVENT_REFUSED,
    EVENT_DAMAGED,
    EVENT_DROPPED_FOR_SIZE,
    EVENT_DROPPED_FOR_AGE,
    EVENT_NOT_STORED,
    EVENT_FAILED_ATTEMPT,
    EVENT_SYMBOLS_DELIVERED,
    EVENT_SYMBOLS_REFUSED,
    EVENT_COUNT,
};

/* Times are Unix times, and 0 for never. */
struct backend_health {
    int64_t delivered_at, failed_at;
    char failure[400]; /* may lack its end, and be anything */
};

/* In memory that all our processes share. agent_metrics_write takes the events and the time away.
 */
struct shipping_counts {
    /* The row after the last backend's is for queues of backends that are not configured. */
    uint64_t events[MAX_BACKENDS + 1][EVENT_COUNT];
    struct backend_health health[MAX_BACKENDS + 1];
    uint64_t shipper_cpu_ns;
    /* The size of the spool or history, were nothing to leave it, and when to look for real. */
    uint64_t stored_bytes;
    int64_t next_trim;
};

struct outbox {
    const struct shipping_settings *settings;
    const struct state *state;
    struct backend backends[MAX_BACKENDS];
    size_t backend_count;
    int folders[FOLDER_COUNT]; /* -1 where not in use */
    struct shipping_counts *counts;
    int64_t unix_offset; /* from monotonic time, when it was opened */
};

/* The position of the backend with this name, or backend_count. */
size_t outbox_find_backend(const struct outbox *outbox, const char *name);
/* Applies the history's bounds to the refused and to the damaged profiles. */
void outbox_trim_set_aside(const struct outbox *outbox);
void outbox_count(const struct outbox *outbox, size_t backend, enum shipping_event event);
void outbox_note_failure(const struct outbox *outbox, size_t backend, const char *cause);
