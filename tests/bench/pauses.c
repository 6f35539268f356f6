/* pauses [heap]: reads the clock for a second, and prints in nanoseconds the median of the pauses
 * that interrupts made. With an argument its stack lies in a heap, as a goroutine's does. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

enum {
    LEAST_PAUSE_NS = 1000
};

static char heap[2][1 << 17];
static long pauses[1 << 16];

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int compare(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static void measure(void)
{
    size_t count = 0;
    for (long last = now_ns(), end = last + 1000000000; last < end;) {
        long now = now_ns();
        if (now - last > LEAST_PAUSE_NS && count < sizeof pauses / sizeof *pauses)
            pauses[count++] = now - last;
        last = now;
    }
    qsort(pauses, count, sizeof *pauses, compare);
    printf("%ld\n", pauses[count / 2]);
    exit(0);
}

int main(int argc, char **argv)
{
    (void)argv;
    ucontext_t context;
    if (argc < 2)
        measure();
    memset(heap, 1, sizeof heap);
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = heap[0], .ss_size = sizeof heap[0]};
    makecontext(&context, measure, 0);
    return setcontext(&context);
}
