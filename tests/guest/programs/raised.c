/* Gives real-time priority to a process that waits behind a busy one on CPU 1, and prints how many
 * microseconds of CPU time the busy one still got. Does so as for a reader and as for an opener. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "agent/privilege/priority.h"

enum {
    ROUNDS = 10
};

static void pin(int cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

/* It runs until it has real-time priority. */
static pid_t start_spinner(int niceness)
{
    pid_t pid = fork();
    if (pid)
        return pid;
    pin(1);
    if (nice(niceness) != niceness)
        _exit(1);
    while (sched_getscheduler(0) == SCHED_OTHER)
        continue;
    _exit(0);
}

static long cpu_us_of(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    clock_getcpuclockid(pid, &clock);
    clock_gettime(clock, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

int main(void)
{
    pin(0);
    pid_t busy = start_spinner(0);
    for (int round = 0; round < ROUNDS; round++) {
        pid_t waiting = start_spinner(19);
        usleep(100000);
        long before = cpu_us_of(busy);
        if (round % 2)
            priority_raise_opener(waiting);
        else
            priority_raise(waiting, waiting);
        waitpid(waiting, NULL, 0);
        printf("%s %ld\n", round % 2 ? "opener" : "reader", cpu_us_of(busy) - before);
    }
    return kill(busy, SIGKILL);
}
