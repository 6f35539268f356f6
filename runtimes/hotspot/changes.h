/* Knows when what was read from a JVM may no longer hold, from a few words that are read once for a
 * whole batch of samples. While they stay the same, nothing cached needs checking. */
#pragma once

#include "runtimes/hotspot/layout.h"

#define MAX_HEAPS 8

/* A value in the JVM that is polled. */
struct watched {
    uint64_t value;
    uint64_t changes;        /* rises with each poll that finds another value */
    int64_t unchanged_since; /* the first poll that found this one */
};

struct code_heap {
    uint64_t address; /* of the CodeHeap */
    uint64_t start, end, segment_map;
    unsigned segment_shift;
    struct watched state;
};

struct jvm_changes {
    const struct runtime_process *process;
    const struct jvm_layout *layout;
    int64_t sample_time; /* the sample in hand was taken then, or later */
    int64_t polled_at;
    bool is_readable;
    size_t read_budget; /* what this walk may still spend, as bytes read */

    struct code_heap heaps[MAX_HEAPS];
    size_t heap_count;

    /* Addresses of the counters that jstat shows; 0 while there is none. */
    uint64_t unloaded_counter, loaded_counter, compiled_counter;
    uint32_t counters_seen;
    uint64_t compiled;
    struct watched unloaded, redefined;
};

/* False if the code heaps make no sense. */
bool changes_init(struct jvm_changes *changes, const struct runtime_process *process,
                  const struct jvm_layout *layout);
/* Polls, unless that was done since the sample in hand was taken. */
void changes_poll(struct jvm_changes *changes);
/* After reading a class, since the last poll may be some milliseconds old. */
void changes_poll_classes(struct jvm_changes *changes);
/* Likewise after reading a blob: a time since which the heap surely has not changed. */
int64_t changes_heap_unchanged_since(const struct jvm_changes *changes,
                                     const struct code_heap *heap);

/* Bounds the work that one walk can cause, whatever the process holds. */
static inline bool changes_spend(struct jvm_changes *changes, size_t cost)
{
    bool is_affordable = cost <= changes->read_budget;
    changes->read_budget -= is_affordable ? cost : 0;
    return is_affordable;
}

/* Whether no class was unloaded since the sample, so that all its methods are still there. */
static inline bool no_unloading_since_sample(const struct jvm_changes *changes)
{
    return changes->unloaded.unchanged_since <= changes->sample_time;
}

/* A method that was read holds while this stays the same. What is read for a sample from before an
 * unloading may be the remains of a dead class, so it does not hold for later samples. */
static inline uint64_t class_epoch(const struct jvm_changes *changes)
{
    return 2 * (changes->unloaded.changes + changes->redefined.changes) +
           no_unloading_since_sample(changes);
}

static inline struct code_heap *heap_at(struct jvm_changes *changes, uint64_t address)
{
    for (struct code_heap *heap = changes->heaps; heap < changes->heaps + changes->heap_count;
         heap++)
        if (address >= heap->start && address < heap->end)
            return heap;
    return NULL;
}
