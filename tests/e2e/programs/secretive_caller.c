/* A library that calls back for ever, each time over a stack that it has left full of a text. The
 * text comes backwards, so that the marker itself is nowhere but on the stack. */
#include <string.h>

static __attribute__((noinline)) void leave_secrets(const char *backwards)
{
    volatile char secrets[16384];
    size_t length = strlen(backwards);
    for (size_t i = 0; i < sizeof secrets; i++)
        secrets[i] = backwards[length - 1 - i % length];
}

void call_over_secrets(const char *backwards, void (*work)(void));

void call_over_secrets(const char *backwards, void (*work)(void))
{
    for (;;) {
        leave_secrets(backwards);
        work();
    }
}
