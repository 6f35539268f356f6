/* Times and durations are nanoseconds in an int64_t. */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

static inline int64_t timeval_ns(struct timeval time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_usec * 1000;
}

static inline int64_t timespec_ns(struct timespec time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

static inline int64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static inline int64_t unix_ns(void)
{
    return clock_ns(CLOCK_REALTIME);
}

/* The poll() timeout that ends at a monotonic deadline, which may be NEVER. */
static inline int poll_timeout_until(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    int64_t ms = (deadline - monotonic_ns() + NS_PER_MS - 1) / NS_PER_MS;
    return ms < 0 ? 0 : ms > INT32_MAX ? INT32_MAX : (int)ms;
}

#ifndef CLOCK_BOOTTIME
#define CLOCK_BOOTTIME 7
#endif

/* How far CLOCK_BOOTTIME is ahead of monotonic time. Exactly 0 on a host that has never slept. */
static inline int64_t suspended_ns(void)
{
    int64_t since_boot = clock_ns(CLOCK_BOOTTIME);
    int64_t ahead = since_boot - monotonic_ns();
    return ahead > 0 ? ahead : 0;
}
