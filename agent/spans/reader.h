/* Looks up a thread's span in a log, which its owner is writing and may have filled with anything.
 * The log is read rather than mapped, so that cutting it short does no harm. */
#pragma once

#include "agent/metrics/tally.h"
#include "agent/privilege/access.h"
#include "libspan/layout.h"

struct span_reader {
    struct memory_reader source;
    uint64_t base; /* where the log lies in the source */
    struct span_header header;
    ARRAY(struct span_slot) slots; /* as of `header.claims` */
};

/* Takes over the source, even if it holds no log that we know. */
bool span_reader_open(struct span_reader *reader, struct memory_reader source, uint64_t base);
void span_reader_close(struct span_reader *reader);

/* Times are by the host's clock, outside any time namespace. */
struct span_query {
    pid_t tid;            /* as the process knows it, or 0 to go by the next */
    uint64_t robust_list; /* the thread's */
    int64_t earliest, latest;
    int64_t now;
};

/* Leaves zeros in `ids` unless the thread was surely in a span. */
enum span_miss span_reader_find(struct span_reader *reader, const struct span_query *query,
                                struct span_ids *ids);

/* A time of the log by the host's clock. The process chose both numbers, so this wraps. */
static inline int64_t span_host_time(const struct span_reader *reader, int64_t time)
{
    return (int64_t)((uint64_t)time - (uint64_t)reader->header.clock_offset);
}
