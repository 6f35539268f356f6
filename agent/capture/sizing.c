#include "agent/capture/sizing.h"

#include "compat/perf/abi.h"

#define MOST_RING_SIZE (8 * MIB)
#define LEAST_STACK_COPY (2 * KIB)
#define USEFUL_STACK_COPY (8 * KIB)

enum {
    /* Registers, and a callchain of the usual length. */
    BYTES_BESIDE_COPY = 512,
    /* At low rates this many let the sampler sleep for half a second. */
    SAMPLES_WANTED = 32,
    MS_WANTED = 250,
    SAMPLES_NEEDED = 6,
    MS_NEEDED = 25,
};

size_t least_ring_size(void)
{
    return MAX(16 * KIB, (size_t)getpagesize());
}

size_t sample_size(size_t stack_copy)
{
    return MIN(stack_copy + BYTES_BESIDE_COPY, PERF_MAX_STACK_COPY);
}

static size_t samples_in(int64_t frequency, size_t ms, size_t at_least)
{
    return MAX((size_t)frequency * ms / 1000, at_least);
}

size_t choose_ring_size(int64_t frequency, size_t stack_copy, size_t most)
{
    /* Even without a copy, a storm of new processes needs room for its records. */
    size_t wanted =
        MAX(samples_in(frequency, MS_WANTED, SAMPLES_WANTED) * sample_size(stack_copy), 512 * KIB);
    size_t size = least_ring_size();
    while (size < wanted && size * 2 <= MIN(most, MOST_RING_SIZE))
        size *= 2;
    return size;
}

size_t choose_stack_copy(int64_t frequency, size_t ring_size, size_t wanted)
{
    size_t each = ring_size / samples_in(frequency, MS_NEEDED, SAMPLES_NEEDED);
    size_t affordable = MAX(each, LEAST_STACK_COPY + BYTES_BESIDE_COPY) - BYTES_BESIDE_COPY;
    return MIN(MIN(wanted, PERF_MAX_STACK_COPY), affordable) & ~(size_t)7;
}

int64_t affordable_frequency(int64_t wanted, size_t ring_size)
{
    size_t samples = ring_size / sample_size(USEFUL_STACK_COPY);
    return MIN(wanted, (int64_t)MAX(samples, 1) * 1000 / MS_NEEDED);
}
