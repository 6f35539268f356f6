/* How much of the kernel's stack copy the walks need.
 *
 * The kernel stops copying where memory ends, which for a thread is just past its stack. Only
 * stacks on a heap, as Go's are, fill the whole copy however shallow they are. */
#pragma once

#include "compat/base.h"

struct depths {
    uint64_t samples;
    uint64_t deepest;
    /* Copied for stacks that frame pointers also give, and so would give if they grew deeper. */
    uint64_t chained_bytes;
};

/* `needed` counts the bytes that the walk went through, or asked for. */
void depths_add(struct depths *depths, size_t copied, size_t needed, bool is_chained);
/* A copy that holds twice the deepest stack and halves the kernel's work, or 0 if there is none. */
size_t depths_choose_copy(const struct depths *depths);
/* True before a stack is cut short, unless it grew at a leap. */
bool depths_outgrow(const struct depths *depths, size_t copy);
