/* Preloaded, holds up the supervisor after each fork, as a busy host may. */
#include <stdint.h>

#include "preload.h"

static uint8_t *forks;
static pid_t supervisor;

__attribute__((constructor)) static void start(void)
{
    forks = shared_with_test("SLOW_FORK");
    supervisor = getpid();
}

pid_t fork(void)
{
    pid_t child = REAL(fork)();
    if (getpid() == supervisor) {
        ++*forks;
        usleep(200000);
    }
    return child;
}
