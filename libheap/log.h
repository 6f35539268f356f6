/* Chooses the allocations to sample, and writes them to the log. It takes no lock and allocates
 * nothing. When anything fails it goes without a log, and says nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FILTER_BITS 14

/* A thread's allocations are laid end to end and cut into strata. One byte of each, drawn at
 * random, stands for all of that stratum. This is unbiased however their lengths are chosen. */
struct strata {
    uint64_t left; /* bytes up to and with the one that was drawn */
    uint64_t rest; /* from there to the stratum's end */
    uint64_t length;
    uint64_t random;
};

extern __thread struct strata strata __attribute__((tls_model("initial-exec")));
/* How many sampled addresses have each hash. */
extern uint8_t sampled_filter[1 << FILTER_BITS] __attribute__((visibility("hidden")));

/* Counts an allocation in, unless it holds a drawn byte. It then needs note_allocation. */
static inline bool passes_unsampled(size_t size)
{
    if (__builtin_expect(size >= strata.left, 0))
        return false;
    strata.left -= size;
    return true;
}

/* Returns `memory`, which may be NULL. */
void *note_allocation(void *memory, size_t size);

static inline uint32_t filter_hash(const void *memory)
{
    return (uint32_t)((uintptr_t)memory * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FILTER_BITS));
}

void forget_if_sampled(const void *memory);

/* Call before the memory can be given out again. */
static inline void note_free(const void *memory)
{
    if (__builtin_expect(__atomic_load_n(&sampled_filter[filter_hash(memory)], __ATOMIC_RELAXED),
                         0))
        forget_if_sampled(memory);
}
