#include "agent/privilege/priority.h"

#include <sched.h>
#include <sys/resource.h>

#include "compat/syscalls.h"

#define RESET_ON_FORK 0x40000000
#define BEST_NICE (-20)

static const struct sched_param lowest = {.sched_priority = 1};
static const struct sched_param next_to_lowest = {.sched_priority = 2};

/* On RHEL 7, a thread that waits for a CPU does not take it on becoming real-time, and then no tick
 * hands it over. It does on a change from one real-time priority to another. */
static bool make_realtime(pid_t tid, int flags)
{
    sched_setscheduler(tid, SCHED_FIFO | flags, &next_to_lowest);
    return sched_setscheduler(tid, SCHED_FIFO | flags, &lowest) == 0;
}

void priority_raise(pid_t process, pid_t tid)
{
    /* A cgroup with no real-time share refuses even root. */
    if (process > 0 && syscall(SYS_tgkill, process, tid, 0) == 0 && !make_realtime(tid, 0))
        setpriority(PRIO_PROCESS, (id_t)tid, BEST_NICE);
}

void priority_raise_opener(pid_t opener)
{
    if (opener > 0)
        make_realtime(opener, RESET_ON_FORK);
}

bool priority_can_be_realtime(void)
{
    struct sched_param before = {0};
    int policy = sched_getscheduler(0);
    return sched_getparam(0, &before) == 0 && sched_setscheduler(0, SCHED_FIFO, &lowest) == 0 &&
           sched_setscheduler(0, policy, &before) == 0;
}
