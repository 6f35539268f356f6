/* deepens: works on a shallow stack in its heap, and after SIGUSR1 under 40 KiB of frames. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include "burn.h"

#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static char heap[2][1 << 17];
static volatile sig_atomic_t levels = 1;

static OWN_FRAME void spin(void)
{
    count_down(500000);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static OWN_FRAME void descend(int left)
{
    char frame[1000];
    ESCAPE(frame);
    if (left > 1)
        descend(left - 1);
    else
        spin();
    ESCAPE(frame);
}

static OWN_FRAME void fiber(void)
{
    for (;;)
        descend(levels);
}

static void deepen(int number)
{
    (void)number;
    levels = 40;
}

int main(void)
{
    ucontext_t context;
    memset(heap, 1, sizeof heap);
    signal(SIGUSR1, deepen);
    puts("ready");
    fflush(stdout);
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = heap[0], .ss_size = sizeof heap[0]};
    makecontext(&context, fiber, 0);
    return setcontext(&context);
}
