/* periodic PERIOD_US ROUNDS [PERCENT]: four jobs take turns, each in its own quarter of every
 * period, of which it is busy for that share (100). Prints the CPU time of each, in nanoseconds. */
#include <stdio.h>

#include "burn.h"

static long spent[4];

INLINED long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

INLINED void work(int job, double from_us, double until_us)
{
    long from = (long)from_us;
    spent[job] -= thread_cpu_us(); /* going to sleep and waking take time too */
    if (now_us() < from - 100)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){from / 1000000, from % 1000000 * 1000}, NULL);
    while (now_us() < (long)until_us)
        count_down(1000);
    spent[job] += thread_cpu_us();
}

#define JOB(number)                                                                                \
    static OWN_FRAME void job_##number(double from_us, double until_us)                            \
    {                                                                                              \
        work(number, from_us, until_us);                                                           \
    }
JOB(0)
JOB(1)
JOB(2)
JOB(3)

int main(int argc, char **argv)
{
    void (*const jobs[])(double, double) = {job_0, job_1, job_2, job_3};
    double quarter = argc > 1 ? strtod(argv[1], NULL) / 4 : 1000;
    double busy = quarter * (double)number_argument(argc, argv, 3, 100) / 100;
    double start = (double)now_us();
    for (long turn = 0; turn < 4 * number_argument(argc, argv, 2, 100); turn++)
        jobs[turn % 4](start + (double)turn * quarter, start + (double)turn * quarter + busy);
    for (int job = 0; job < 4; job++)
        printf("job_%d %ld\n", job, spent[job] * 1000);
    return 0;
}
