#include "agent/symbolizer/capped.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "agent/privilege/worker.h"
#include "compat/channel.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/log.h"
#include "symbolize/memory_cap.h"

#define SECONDS_TO_DIE 3

/* Exit statuses. out_of_memory() and libdw both end the process with 1. */
enum {
    CHILD_DONE,
    CHILD_OUT_OF_MEMORY,
    CHILD_GAVE_UP
};

/* The parent says what a failure means; what the child would say misleads. */
static void silence(void)
{
#ifndef SANITIZED
    AUTO_CLOSE int null = log_shows(LOG_DETAILS) ? -1 : open("/dev/null", O_WRONLY);
    dup2(null, STDERR_FILENO);
#endif
}

struct capped_job {
    bool (*run)(void *context);
    void *context;
    int64_t memory_cap;
};

static int run_child(void *context)
{
    const struct capped_job *job = context;
    silence();
    /* If the host or the cgroup runs out first, the kernel should pick this process. */
    AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY);
    write_all(score, "1000", 4);
    close_fd(&score);
    memory_cap_set((size_t)job->memory_cap);
    return job->run(job->context) ? CHILD_DONE : CHILD_GAVE_UP;
}

static enum capped_outcome outcome_of(int status)
{
    if (WIFSIGNALED(status))
        return WTERMSIG(status) == SIGKILL ? CAPPED_OVER_MEMORY : CAPPED_CRASHED;
    switch (WEXITSTATUS(status)) {
    case CHILD_DONE:
        return CAPPED_DONE;
    case CHILD_OUT_OF_MEMORY:
        return CAPPED_OVER_MEMORY;
    case CHILD_GAVE_UP:
        return CAPPED_GAVE_UP;
    default:
        return CAPPED_CRASHED;
    }
}

static enum capped_outcome run_once(bool (*job)(void *), void *context, int64_t memory_cap,
                                    int64_t deadline, int *status)
{
    if (monotonic_ns() >= deadline)
        return CAPPED_OVER_TIME;
    int ends[2];
    if (!channel_create(ends))
        return CAPPED_GAVE_UP;
    AUTO_CLOSE int closes_at_exit = ends[0];
    const struct worker_job worker = {"oldflame-names", .keeps_all_fds = true, .run = run_child};
    pid_t child = worker_start(&worker, &(struct capped_job){job, context, memory_cap});
    close(ends[1]);
    if (child < 0)
        return CAPPED_GAVE_UP;
    bool is_late = !channel_wait(closes_at_exit, deadline);
    bool were_stopped = monotonic_ns() - NS_PER_SECOND > deadline;
    if (is_late && kill(child, SIGKILL) == 0 && !channel_wait_awake(closes_at_exit, SECONDS_TO_DIE))
        return CAPPED_HUNG;
    *status = worker_wait(child);
    return !is_late ? outcome_of(*status) : were_stopped ? CAPPED_GAVE_UP : CAPPED_OVER_TIME;
}

enum capped_outcome run_capped(bool (*job)(void *context), void *context, int64_t memory_cap,
                               int64_t deadline)
{
    int status = 0;
    enum capped_outcome outcome = run_once(job, context, memory_cap, deadline, &status);
    /* The kernel kills this child first whoever used up the memory, so one such death
     * does not show that this file needs too much. */
    return outcome == CAPPED_OVER_MEMORY && WIFSIGNALED(status)
               ? run_once(job, context, memory_cap, deadline, &status)
               : outcome;
}

int64_t cpu_with_children_ns(void)
{
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) +
           (children.ru_utime.tv_sec + children.ru_stime.tv_sec) * NS_PER_SECOND +
           (children.ru_utime.tv_usec + children.ru_stime.tv_usec) * 1000;
}
