/* Reads the rings of all CPUs as one stream in order of time. */
#pragma once

#include "compat/array.h"
#include "compat/perf/record.h"

struct ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    uint64_t size;
    uint64_t tail;
    uint64_t due, visible; /* the head at the first and the second look of a drain */
    uint64_t next_time;
    uint64_t previewed;
    const struct perf_event_attr *attr; /* of the events that write to it */
    int cpu;
    bool may_overflow; /* its losses are not passed on */
};

struct rings {
    struct perf_event_attr attr; /* of each ring that is not given its own */
    int64_t time_offset;         /* added to records, whose clock is outside any time namespace */
    int64_t time_suspended;      /* taken off those by CLOCK_BOOTTIME */
    ARRAY(struct ring) all;
    ARRAY(struct ring *) by_time; /* a heap */
    struct ring *current;         /* whose record is being handled, or NULL */
    uint8_t *joined;              /* for a record that wraps around its ring's end */
    uint64_t malformed;           /* for the caller to take */
};

/* The record lasts until the handler returns. */
typedef void record_handler(void *context, const struct perf_record *record);

void rings_init(struct rings *rings, const struct perf_event_attr *attr);
void rings_free(struct rings *rings);
/* `memory` is a page of control and then `size` bytes of data, a power of two. */
struct ring *rings_add(struct rings *rings, void *memory, size_t size);

/* Handles at least all that was written before the call. Returns the most bytes that one ring
 * held. */
uint64_t rings_drain(struct rings *rings, record_handler *handle, void *context);
/* Shows the records other than samples that are yet to be handled, in no order. A handler of
 * rings_drain may call it. */
void rings_look_ahead(const struct rings *rings, record_handler *handle, void *context);
/* The same, but shows each only once. */
void rings_preview(struct rings *rings, record_handler *handle, void *context);
/* Whether the ring's next record is a sample. If so gives its task, time and `addr`, and no more.
 * Its events must have PERF_SAMPLE_ADDR. */
bool rings_peek_sample(const struct rings *rings, const struct ring *ring,
                       struct perf_record *record);
/* Whether the ring of the record that is being handled has a sample after it. */
bool rings_have_later_sample(const struct rings *rings);
/* Gives the record that is being handled back to the kernel, for a reader that is about to die of
 * it. A signal handler may call it. */
void rings_abandon_record(const struct rings *rings);
