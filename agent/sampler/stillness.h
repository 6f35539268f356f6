/* Whether the thread of the sample in hand has run on since. If it has not, its memory still shows
 * what it was doing. */
#pragma once

#include "agent/privilege/access.h"
#include "agent/sampler/readers.h"
#include "compat/perf/rings.h"
#include "unwind/walk.h"

struct stillness {
    const struct readers *readers; /* may be NULL */
    const struct rings *rings;

    enum {
        STILL_UNKNOWN,
        STILL_HELD,       /* a reader has its CPU */
        STILL_SWITCHED,   /* it was sampled as it left its CPU */
        STILL_IN_ITS_WAIT /* it was found blocked */
    } reason;
    int cpu;
    pid_t tid;
    int64_t taken_at;
    bool is_in_kernel;
};

/* For the record that the rings are handing out. */
void stillness_of_record(struct stillness *stillness, const struct perf_record *record);
/* For a stack that did not come from the kernel. */
void stillness_of_own_stack(struct stillness *stillness, bool is_blocked);

/* What was read of the thread before this call is as it was in the sample. */
bool stillness_lasts(const struct stillness *stillness);
/* The same, and that the thread's stack still begins as the sample's copy does. */
bool stillness_shows_in_stack(const struct stillness *stillness, const struct memory_reader *reader,
                              const struct memory *copy);
/* When the reader that holds the thread took its CPU, or 0 if none does. */
int64_t stillness_held_since(const struct stillness *stillness);
