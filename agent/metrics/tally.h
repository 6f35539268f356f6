/* What became of a window's samples: taken = kept + lost, by reason. */
#pragma once

#include <stdint.h>

enum loss_reason {
    LOSS_RING_FULL,   /* the kernel had no room; it counts other records among these too */
    LOSS_MALFORMED,   /* a record that we could not read */
    LOSS_WINDOW_FULL, /* the window's tables reached their bound */
    LOSS_WORKER_DIED,
    LOSS_NOT_STORED, /* the profile could not be written */
    LOSS_REASON_COUNT,
};

/* In snake case, for metrics and messages. */
extern const char *const loss_reason_names[LOSS_REASON_COUNT];

/* Why a sample that may have been in a span has no ids. */
enum span_miss {
    SPAN_OVERWRITTEN,
    SPAN_TIME_IN_DOUBT,
    SPAN_UNREADABLE,
    SPAN_READ_LATE,
    SPAN_WINDOW_FULL, /* it has no timestamp either */
    SPAN_MISS_COUNT,
    SPAN_NOT_MISSED = SPAN_MISS_COUNT,
};

extern const char *const span_miss_names[SPAN_MISS_COUNT];

struct tally {
    uint64_t kept;
    uint64_t lost[LOSS_REASON_COUNT];
    uint64_t excluded;  /* left out by a rule, and so not taken */
    uint64_t surplus;   /* beyond the rate of -F, or of a CPU that idled, and so not taken */
    uint64_t throttles; /* times that the kernel paused an event */

    /* Of those kept. */
    uint64_t outside; /* of tasks in another PID namespace, which have no stack */
    uint64_t whole;   /* reached a root; includes the inferred */
    uint64_t inferred;
    uint64_t in_spans, missed_spans[SPAN_MISS_COUNT];
    uint64_t frames, named_frames; /* each counted once per sample */
};

void tally_add(struct tally *sum, const struct tally *more);
uint64_t tally_lost(const struct tally *tally);
