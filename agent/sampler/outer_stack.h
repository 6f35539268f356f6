/* Completes a stack that is deeper than the kernel's copy, while a reader holds its thread. That
 * takes no guess; deep.h serves the samples that are read too late. */
#pragma once

#include "agent/sampler/stillness.h"
#include "agent/tracking/tracker.h"

#define MAX_DEEP_PROCESSES 32

/* Ready when zeroed. */
struct outer_stacks {
    uint32_t pressure; /* rises with each sample that is cut short, and falls with each other */
    int64_t needed_at;
    struct deep_process {
        pid_t pid;
        int64_t used_at;
        struct memory_reader reader;
    } processes[MAX_DEEP_PROCESSES];
    uint8_t *piece;
    struct walk rest, next;
};

void outer_stacks_free(struct outer_stacks *stacks);
/* Whether enough samples are cut short that each is worth a wake-up. */
bool outer_stacks_are_needed(const struct outer_stacks *stacks, int64_t now);

/* Call for each walk of the tracker's selected task, with how many of its frames the copy gave.
 * Takes the walk to the root, or leaves it as it was. */
void outer_stacks_complete(struct outer_stacks *stacks, struct tracker *tracker,
                           const struct stillness *stillness, const struct memory *copy,
                           size_t walked, struct walk *walk);
