#include "agent/sampler/wait_classes.h"

#define SHORTEST_CLASS_BITS 12

void wait_classes_init(struct wait_classes *classes)
{
    for (int kind = 0; kind < 2; kind++)
        for (int length = 0; length < LENGTH_CLASSES; length++)
            classes->items[kind][length] = (struct wait_class){.latest.node = NO_NODE};
}

static void add_waits(struct intake *intake, struct stack_key key, uint32_t count, uint64_t length,
                      uint64_t from, uint64_t until)
{
    key.second = 0;
    if ((int64_t)from <= intake_window_began(intake) && (int64_t)until >= intake->tracker.now)
        window_add(&intake->window, key, count, length);
    else
        window_add_between(&intake->window, key, count, length, (int64_t)from + intake->unix_offset,
                           (int64_t)until + intake->unix_offset);
}

static void pay(struct intake *intake, struct wait_class *class)
{
    if (!class->owed_count)
        return;
    struct stack_key key = class->latest;
    if (key.node == NO_NODE) {
        key.node = window_marker(&intake->window, FILE_TRUNCATED);
        key.completeness = STACK_TRUNCATED;
    } else {
        key.completeness = completeness_if_borrowed(key.completeness);
    }
    add_waits(intake, key, class->owed_count, class->owed_ns, class->owed_since, class->owed_until);
    class->owed_count = 0;
    class->owed_ns = 0;
}

void wait_classes_count(struct wait_classes *classes, struct intake *intake, struct stack_key stack,
                        uint64_t left_at, uint64_t from, uint64_t until)
{
    int bits = 63 - __builtin_clzll((until - left_at) >> SHORTEST_CLASS_BITS | 1);
    struct wait_class *class =
        &classes
             ->items[stack.off_cpu_state == OFF_CPU_PREEMPTED][MIN(bits / 2, LENGTH_CLASSES - 1)];
    /* A wait may borrow another's stack, but not its span. */
    if (class->latest.label_set != stack.label_set)
        pay(intake, class);
    /* Waits without a stack take that of their nearer neighbour in time. The budget tends to come
     * back only once a storm is over, when the thread is doing something else. */
    uint64_t gap = left_at - MIN(class->last_ended_at, left_at);
    class->last_ended_at = until;
    if (!class->owed_count)
        class->gap_before_owed = gap;
    else if (stack.node != NO_NODE && class->latest.node != NO_NODE && gap > class->gap_before_owed)
        pay(intake, class);
    class->latest.label_set = stack.label_set;
    if (stack.node != NO_NODE || class->latest.node == NO_NODE)
        class->latest = stack;
    if (stack.node == NO_NODE) {
        class->owed_since = class->owed_count++ ? class->owed_since : from;
        class->owed_until = until;
        class->owed_ns += until - from;
    } else {
        add_waits(intake, stack, 1, until - from, from, until);
        pay(intake, class);
    }
}

void wait_classes_settle(struct wait_classes *classes, struct intake *intake)
{
    for (int kind = 0; kind < 2; kind++)
        for (int length = 0; length < LENGTH_CLASSES; length++)
            pay(intake, &classes->items[kind][length]);
}
