/* Knows when what was read from a JVM may no longer hold, from a few words that are read once for a
 * whole batch of samples. While they stay the same, nothing cached needs checking. */
#pragma once

#include "agent/runtimes/hotspot/layout.h"

#define MAX_HEAPS 8

/* Something that we look at again and again. */
struct watched {
    uint64_t value;
    uint64_t changes;    /* rises with each look that finds another value */
    int64_t quiet_since; /* the first look that found this one */
};

struct code_heap {
    uint64_t address; /* of the CodeHeap */
    uint64_t start, end, segment_map;
    unsigned segment_shift;
    struct watched state;
};

struct changes {
    const struct host_process *host;
    const struct layout *layout;
    int64_t sample_time; /* no later than the sample in hand was taken */
    int64_t looked_at;
    bool is_readable;
    size_t allowance; /* what this walk may still spend, as bytes read */

    struct code_heap heaps[MAX_HEAPS];
    size_t heap_count;

    /* Addresses of the counters that jstat shows; 0 while there is none. */
    uint64_t unloaded_counter, loaded_counter, compiled_counter;
    uint32_t counters_seen;
    uint64_t compiled;
    struct watched unloaded, redefined;
};

/* False if the code heaps make no sense. */
bool changes_init(struct changes *changes, const struct host_process *host,
                  const struct layout *layout);
/* Makes sure of a look that is later than the sample in hand. */
void changes_look(struct changes *changes);
/* After reading a class, since the last look may be some milliseconds old. */
void changes_look_at_classes(struct changes *changes);
/* Likewise after reading a blob: a time since which the heap surely has not changed. */
int64_t changes_heap_quiet_since(const struct changes *changes, const struct code_heap *heap);

/* Bounds the work that one walk can cause, whatever the process holds. */
static inline bool changes_afford(struct changes *changes, size_t cost)
{
    bool is_affordable = cost <= changes->allowance;
    changes->allowance -= is_affordable ? cost : 0;
    return is_affordable;
}

/* Whether no class was unloaded since the sample, so that all its methods are still there. */
static inline bool classes_are_calm(const struct changes *changes)
{
    return changes->unloaded.quiet_since <= changes->sample_time;
}

/* A method that was read holds while this stays the same. What is read for a sample from before an
 * unloading may be the remains of a dead class, so it does not hold for later samples. */
static inline uint64_t class_epoch(const struct changes *changes)
{
    return 2 * (changes->unloaded.changes + changes->redefined.changes) + classes_are_calm(changes);
}

static inline struct code_heap *heap_at(struct changes *changes, uint64_t address)
{
    for (struct code_heap *heap = changes->heaps; heap < changes->heaps + changes->heap_count;
         heap++)
        if (address >= heap->start && address < heap->end)
            return heap;
    return NULL;
}
