#include "agent/privilege/priority.h"

#include <sched.h>
#include <sys/resource.h>

#include "compat/syscalls.h"

#define RESET_ON_FORK 0x40000000
#define BEST_NICE (-20)

static const struct sched_param lowest = {.sched_priority = 1};

void priority_raise(pid_t process, pid_t tid)
{
    /* A cgroup with no real-time share refuses even root. */
    if (process > 0 && syscall(SYS_tgkill, process, tid, 0) == 0 &&
        sched_setscheduler(tid, SCHED_FIFO, &lowest) != 0)
        setpriority(PRIO_PROCESS, (id_t)tid, BEST_NICE);
}

void priority_raise_opener(pid_t opener)
{
    if (opener > 0)
        sched_setscheduler(opener, SCHED_FIFO | RESET_ON_FORK, &lowest);
}

bool priority_can_be_realtime(void)
{
    struct sched_param before = {0};
    int policy = sched_getscheduler(0);
    return sched_getparam(0, &before) == 0 && sched_setscheduler(0, SCHED_FIFO, &lowest) == 0 &&
           sched_setscheduler(0, policy, &before) == 0;
}
