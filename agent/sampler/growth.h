/* The pages that processes have touched in this window, and which of those are still resident. */
#pragma once

#include "agent/privilege/access.h"
#include "agent/window/window.h"

/* One program of one process. */
struct grower {
    pid_t pid, tid;   /* the second is the last to fault */
    int64_t ended_at; /* monotonic; 0 while it lives */
    bool is_void;     /* none of its pages will count */
};

/* A page whose latest fault has a stack. */
struct stacked_page {
    struct stack_key stack;
    uint64_t time;
    uint16_t page;
};

struct page_block {
    struct grower *grower;
    uint64_t address;
    struct page_set touched, stacked;
    struct residency residency; /* at the last check, less what has been touched again since */
    ARRAY(struct stacked_page) stacks;
    pid_t tid; /* these are of its last fault */
    uint32_t label_set;
    uint32_t second;
    uint8_t idle_checks; /* that found nothing resident, since that fault */
    bool is_checked;     /* since that fault */
};

struct growth {
    ARRAY(struct grower *) growers;
    ARRAY(struct page_block *) blocks;
    struct index grower_index, block_index;
    struct page_block *last; /* that was asked for */
    size_t next_to_check;
};

void growth_free(struct growth *growth);

/* Of the process's present program; NULL if it has touched nothing. */
struct grower *growth_find(const struct growth *growth, pid_t pid);
/* The block that holds this address, or NULL if there are too many. */
struct page_block *growth_block(struct growth *growth, pid_t pid, pid_t tid, uint64_t address);
/* `time` is the record's, and the same to within a fault's length for these two. */
void block_touch(struct page_block *block, unsigned page, uint64_t time);
void block_add_stack(struct page_block *block, unsigned page, uint64_t time,
                     struct stack_key stack);

/* Asks the kernel of so many blocks that have had a fault since their last check, and so many
 * others.
 */
void growth_check(struct growth *growth, struct access *access, size_t most_touched,
                  size_t most_others);
/* Forgets void growers, and blocks with nothing left in them. */
void growth_sweep(struct growth *growth);

/* Adds the resident pages to the window, each under the nearest stack. Returns how many of the
 * stacks it has counted as samples. */
uint64_t growth_count(struct growth *growth, struct window *window, uint8_t event);
