/* meter MS: prints how many arrays it could sort in that much time on the wall clock. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    NUMBERS = 4096
};

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int main(int argc, char **argv)
{
    static int numbers[NUMBERS];
    long sorted = 0;
    for (long end = now_ms() + (argc > 1 ? strtol(argv[1], NULL, 10) : 0); now_ms() < end;
         sorted++) {
        for (int i = 0; i < NUMBERS; i++)
            numbers[i] = i * 7919 % 4099;
        qsort(numbers, NUMBERS, sizeof *numbers, compare);
    }
    printf("%ld\n", sorted);
    return 0;
}
