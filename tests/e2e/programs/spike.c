/* Reads a Unix time, and spins in one function before it, in another for that second, and in a
 * third for the next. */
#include <stdio.h>

#include "modes.h"

static volatile long turns;

static OWN_FRAME void spins_until(long second)
{
    for (struct timespec now = {0}; now.tv_sec < second; clock_gettime(CLOCK_REALTIME, &now))
        turns++;
}

static OWN_FRAME void before(long start)
{
    spins_until(start);
}

static OWN_FRAME void spike(long start)
{
    spins_until(start + 1);
}

static OWN_FRAME void after(long start)
{
    spins_until(start + 2);
}

int main(void)
{
    char line[32] = "";
    puts("ready");
    fflush(stdout);
    long start = fgets(line, sizeof line, stdin) ? strtol(line, NULL, 10) : 0;
    before(start);
    spike(start);
    after(start);
    puts("done");
    fflush(stdout);
    return getchar();
}
