/* named [MS]: a chain with inlined calls. Each "at:" comment marks the line of a frame in it. */
#include "burn.h"

volatile long sink;

static OWN_FRAME void spin(long ms)
{
    burn_ms(ms);
}

/* The rare branch moves away, which gives the inlined call a list of ranges. */
INLINED void relay(long ms)
{
    if (__builtin_expect(ms < 0, 0))
        abort();
    spin(ms); /* at: relay */
    sink++;
}

OWN_FRAME void middle(long ms)
{
    sink++;
    relay(ms); /* at: middle */
}

int main(int argc, char **argv)
{
    middle(number_argument(argc, argv, 1, 100)); /* at: main */
    return 0;
}
