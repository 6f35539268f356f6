/* The frames of one sample in user mode: which registers and bytes to trust, and the walk. */
#pragma once

#include "agent/sampler/intake.h"

struct user_side {
    struct intake *intake;
    const struct perf_sample *sample;
    struct walk_position start; /* without a machine if there is no stack copy */
    struct pointer_chain chain;
    size_t walked; /* frames that the copy gave */
    uint64_t time;
    enum added_frames added;
    uint32_t label_set;
    struct memory stack;
    bool has_live_stack; /* read from the thread, in place of the kernel's copy */
};

/* Returns the user-mode pc, or 0 if the task has none: a kernel thread, or one late in exit. */
uint64_t user_side_find(struct user_side *side);
/* Takes a struct user_side whose task is selected, for tracker_guard. Fills the intake's walk. */
void user_side_walk(void *argument);
