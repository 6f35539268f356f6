/* chain [MS]: main -> outer -> inner -> spin, which burns that much CPU time. */
#include "burn.h"

static OWN_FRAME void spin(long ms)
{
    burn_ms(ms);
}

static OWN_FRAME void inner(long ms)
{
    spin(ms);
}

static OWN_FRAME void outer(long ms)
{
    inner(ms);
}

int main(int argc, char **argv)
{
    outer(number_argument(argc, argv, 1, 300));
    return 0;
}
