/* Preloaded. Makes the CPUs' timers fire together, by skipping the pauses that spread them, and a
 * waiting reader slow to answer, as when it yields to another real-time thread. */
#include <sched.h>
#include <time.h>
#include <unistd.h>

#define YIELD_NS 30000

int usleep(useconds_t microseconds)
{
    (void)microseconds;
    return 0;
}

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

int sched_yield(void)
{
    for (long end = now_ns() + YIELD_NS; now_ns() < end;)
        continue;
    return 0;
}
