/* split ROUNDS: one leaf spends 50, 30 and 20% of the CPU time under three callers. */
#include "burn.h"

static OWN_FRAME void leaf(long ms)
{
    burn_ms(ms);
}

static OWN_FRAME void half(void)
{
    leaf(50);
}

static OWN_FRAME void three_tenths(void)
{
    leaf(30);
}

static OWN_FRAME void fifth(void)
{
    leaf(20);
}

int main(int argc, char **argv)
{
    for (long rounds = number_argument(argc, argv, 1, 10); rounds > 0; rounds--) {
        half();
        three_tenths();
        fifth();
    }
    return 0;
}
