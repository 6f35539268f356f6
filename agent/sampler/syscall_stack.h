/* RHEL 6 and 7 copy the stack of a thread in a system call from a stale SP. They do note the true
 * one when the thread leaves its CPU, as it does for a reader before the call returns. */
#pragma once

#include "agent/privilege/access.h"
#include "agent/sampler/stillness.h"

struct live_stacks {
    struct syscall_stack *read; /* NULL until first needed; no child gets it */
    int64_t needed_at;          /* monotonic; 0 if never */
};

void live_stacks_free(struct live_stacks *stacks);
/* Whether samples are to wake the readers for the sake of these. */
bool live_stacks_are_needed(const struct live_stacks *stacks, int64_t now);
/* Up to `most` bytes of the stack of the sample in hand, which last until the next call. NULL if
 * the thread may have run on. */
const struct syscall_stack *live_stacks_read(struct live_stacks *stacks, struct access *access,
                                             const struct stillness *stillness, size_t most);
