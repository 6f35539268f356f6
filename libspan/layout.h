/* The log that liboldflame-span keeps in shared memory: a header, a slot for each thread, and then
 * the slots' rings. Programs keep an old library for years, so any change needs a new version. */
#pragma once

#include "compat/namespaces.h"

#define SPAN_LIBRARY_NAME "liboldflame-span"
#define SPAN_LOG_NAME "oldflame-spans"
#define SPAN_LOG_MAGIC "OLDFSPAN"

enum {
    SPAN_LOG_VERSION = 1,
    SPAN_LOG_SIZE = 64 << 20, /* of address space; pages are taken as rings grow */
    SPAN_MAX_SLOTS = 4096,
    SPAN_ORDER_MASK = 31,
};

struct span_ids {
    uint8_t trace[16], span[8]; /* all zero outside any span */
};

/* Times are the process's CLOCK_MONOTONIC, in nanoseconds. */
struct span_switch {
    int64_t time; /* 0 where nothing is */
    struct span_ids ids;
};

struct span_header {
    char magic[8];
    uint32_t version;
    int32_t pid;            /* as the process knows it */
    uint64_t pid_namespace; /* from own_namespace */
    int64_t clock_offset;   /* from own_clock_offset */
    int64_t created_at;
    int64_t forgotten_until; /* a thread without a slot may have been in a span up to this time */
    int64_t slots_used;
    uint64_t claims; /* rises after a slot has changed hands */
};

/* One cache line, which only its thread writes. */
struct span_slot {
    int64_t claimed_at;   /* 0 while it changes hands */
    uint64_t robust_list; /* tells the thread from another PID namespace */
    uint64_t count;       /* of switches ever; number N lies at N modulo the ring's capacity */
    uint32_t ring;        /* its offset in the log, plus log2 of its capacity */
    int32_t tid;
    uint64_t unused[4];
};

struct span_log {
    struct span_header header;
    struct span_slot slots[SPAN_MAX_SLOTS];
};

static inline uint64_t span_ring_capacity(uint32_t ring)
{
    return (uint64_t)1 << (ring & SPAN_ORDER_MASK);
}

static inline uint64_t span_switch_offset(uint32_t ring, uint64_t number)
{
    return (ring & ~(uint32_t)SPAN_ORDER_MASK) +
           (number & (span_ring_capacity(ring) - 1)) * sizeof(struct span_switch);
}
