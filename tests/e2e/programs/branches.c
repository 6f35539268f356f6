/* Spins until it is killed, 200 calls deep, by a path that is never the same. */
#include <stdlib.h>

static volatile long sink;

/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void descend(int levels)
{
    if (levels == 0) {
        for (int i = 0; i < 100000; i++)
            sink++;
    } else if (random() & 1) {
        descend(levels - 1);
        sink++;
    } else {
        descend(levels - 1);
        sink--;
    }
}

int main(void)
{
    for (;;)
        descend(200);
}
