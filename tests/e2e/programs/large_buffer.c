/* large_buffer MS: works under a buffer that it never touches, for two callers that take quick
 * turns. Only the leaf's name tells which one is there. */
#include "burn.h"

static OWN_FRAME void under_first(void)
{
    count_down(500000);
}

static OWN_FRAME void under_second(void)
{
    count_down(500001);
}

static OWN_FRAME void has_buffer(void (*leaf)(void))
{
    char buffer[40000];
    leaf();
    __asm__ volatile("" : : "r"(buffer) : "memory");
}

static OWN_FRAME void first(void)
{
    has_buffer(under_first);
}

static OWN_FRAME void second(void)
{
    has_buffer(under_second);
}

int main(int argc, char **argv)
{
    for (long end = number_argument(argc, argv, 1, 0) * 1000; thread_cpu_us() < end;) {
        first();
        second();
    }
    return 0;
}
