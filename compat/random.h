/* Randomness for jitter and file names. Not for secrets. */
#pragma once

#include "compat/clock.h"
#include "compat/hash.h"

/* Keeps no state, so forked workers do not repeat one another. 0 if the bound is 0. */
static inline uint64_t random_below(uint64_t bound)
{
    uint64_t mixed = hash_mix(hash_pair((uint64_t)unix_ns(), (uint64_t)getpid()),
                              (uint64_t)clock_ns(CLOCK_THREAD_CPUTIME_ID));
    return bound ? mixed % bound : 0;
}

static inline uint64_t random_seed(void)
{
    return random_below(UINT64_MAX);
}

/* For many draws in a row, from a state that began as a seed. */
static inline uint64_t random_next(uint64_t *state, uint64_t bound)
{
    return bound ? hash_pair(++*state, 1) % bound : 0;
}
