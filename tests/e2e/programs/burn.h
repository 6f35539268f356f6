/* Spending a known amount of CPU time, however busy the host is. */
#pragma once

#include <stdlib.h>
#include <time.h>

#ifdef __clang__
#define OWN_FRAME __attribute__((noinline, unused))
#else
#define OWN_FRAME __attribute__((noinline, noclone, unused))
#endif
#define INLINED static inline __attribute__((always_inline, unused))

INLINED long thread_cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

INLINED void count_down(long steps)
{
    for (; steps > 0; steps--)
        __asm__ volatile("");
}

INLINED void burn_ms(long ms)
{
    for (long end = thread_cpu_us() + ms * 1000; thread_cpu_us() < end;)
        count_down(500000);
}

INLINED long number_argument(int argc, char **argv, int position, long otherwise)
{
    return position < argc ? strtol(argv[position], NULL, 10) : otherwise;
}
