/* Preloaded, adds the seconds in a shared file to the wall clock. */
#include <stdint.h>
#include <time.h>

#include "preload.h"

static volatile int64_t *step;

__attribute__((constructor)) static void start(void)
{
    step = shared_with_test("STEPPED_CLOCK");
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    long result = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME && step)
        now->tv_sec += *step;
    return (int)result;
}

time_t time(time_t *out)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return out ? *out = now.tv_sec : now.tv_sec;
}
