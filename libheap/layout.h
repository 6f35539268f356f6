/* The log that liboldflame-heap keeps in shared memory. The agent only reads it. Programs keep an
 * old library for years, so any change needs a new version. */
#pragma once

#include <stdint.h>

#define HEAP_LIBRARY_NAME "liboldflame-heap.so"
#define HEAP_LOG_NAME "oldflame-heap"
#define HEAP_LOG_MAGIC "OLDFHEAP"

enum {
    HEAP_LOG_VERSION = 1,
    HEAP_RING_SIZE = 4 << 20,
    HEAP_MAX_STACK = 64 << 10,
    HEAP_SAMPLE_ALIGNMENT = 64,
    HEAP_SLOTS = 1 << 15,
    HEAP_NO_SLOT = HEAP_SLOTS,
};

struct heap_header {
    char magic[8];
    uint32_t version;
    int32_t pid;          /* as the process knows it */
    int64_t clock_offset; /* from own_clock_offset */
    int64_t created_at;   /* times are the process's CLOCK_MONOTONIC, in nanoseconds */
    uint64_t head;        /* the position of the next sample; the first's is HEAP_RING_SIZE */
    uint64_t total_bytes, total_objects; /* that all samples stand for */
    uint64_t unused;
};

/* It begins at its position modulo HEAP_RING_SIZE, and is followed by a copy of the stack. */
struct heap_sample {
    uint64_t position; /* written last */
    uint32_t size;     /* up to the next sample */
    uint32_t stack_size;
    int64_t time;
    uint64_t bytes, objects; /* that it stands for */
    int32_t tid;
    uint32_t slot;
    uint64_t pc, known_registers; /* bit n: registers[n] is set */
    uint64_t registers[32];       /* by DWARF's numbers */
};

/* A sampled allocation that has not been freed. */
struct heap_slot {
    uint64_t position; /* of its sample, or 0 */
    uint64_t bytes, objects;
};

struct heap_log {
    struct heap_header header;
    struct heap_slot slots[HEAP_SLOTS];
    /* A sample that begins near the end runs on past it. */
    uint8_t ring[HEAP_RING_SIZE + sizeof(struct heap_sample) + HEAP_MAX_STACK];
};
