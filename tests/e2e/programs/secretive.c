/* secretive TEXT MS: burns CPU time, in a shallow and in a deep stack that are full of the text.
 * The text comes backwards, so that the marker itself is nowhere but on the stack. */
#include <string.h>

#include "burn.h"

/* NOLINTNEXTLINE(misc-no-recursion) */
static OWN_FRAME void keep_secret(const char *backwards, int depth, long ms)
{
    volatile char secrets[4096];
    size_t length = strlen(backwards);
    for (size_t i = 0; i < sizeof secrets; i++)
        secrets[i] = backwards[length - 1 - i % length];
    if (depth)
        keep_secret(backwards, depth - 1, ms);
    else
        burn_ms(ms);
    secrets[0] = 0;
}

int main(int argc, char **argv)
{
    keep_secret(argv[1], 1, number_argument(argc, argv, 2, 100));
    keep_secret(argv[1], 40, number_argument(argc, argv, 2, 100));
    return 0;
}
