/* Counts one thread's waits. Those without a stack borrow that of a wait of about the same length.
 */
#pragma once

#include "agent/sampler/intake.h"

/* Each holds waits four times as long as the last, from 4 us on. */
#define LENGTH_CLASSES 10

/* Waits of one thread that are alike in kind and length. */
struct wait_class {
    struct stack_key latest; /* its node is NO_NODE until one of them had a stack */
    uint32_t owed_count;     /* of those without */
    uint64_t owed_ns, owed_since, owed_until;
    uint64_t last_ended_at;
    uint64_t gap_before_owed; /* from the wait that `latest` is of, to the first without a stack */
};

struct wait_classes {
    struct wait_class items[2][LENGTH_CLASSES]; /* blocked, then pre-empted */
};

void wait_classes_init(struct wait_classes *classes);
/* Counts the part between `from` and `until` of a wait that began at `left_at`. The stack's node
 * may be NO_NODE. */
void wait_classes_count(struct wait_classes *classes, struct intake *intake, struct stack_key stack,
                        uint64_t left_at, uint64_t from, uint64_t until);
/* Puts into the window what is still owed. */
void wait_classes_settle(struct wait_classes *classes, struct intake *intake);
