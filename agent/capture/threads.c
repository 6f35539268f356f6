#include "agent/capture/threads.h"

#include <errno.h>
#include <sys/resource.h>

#include "compat/perf/probe.h"

enum {
    /* Past this many, following each thread costs the kernel more than sampling the whole host. */
    MAX_TASK_EVENTS = 8192,
    OTHER_DESCRIPTORS = 24,
    ATTACH_TRIES = 4,
};

static void list_threads(const struct target *target, number_list *tids)
{
    tids->count = 0;
    ARRAY_EACH (pid, target->pids)
        proc_list_threads(target->proc_fd, *pid, tids);
}

static bool fit_descriptors(size_t wanted)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return wanted <= MAX_TASK_EVENTS && wanted + OTHER_DESCRIPTORS <= limit.rlim_cur;
}

bool threads_fit_descriptors(const struct target *target, size_t cpus)
{
    number_list tids = {0};
    list_threads(target, &tids);
    size_t wanted = (tids.count + 1) * cpus;
    ARRAY_FREE(tids);
    return fit_descriptors(wanted);
}

bool threads_fit_twice(const struct events *events)
{
    return fit_descriptors(2 * (events->task_events.count + events->rings.count));
}

/* Among processes that nobody asked for by number may be some, such as ssh-agent, that forbid
 * tracing even to their owner. */
static bool may_skip(const struct target *target, int cause)
{
    return cause == ESRCH ||
           (target->pids.count > target->given_count && (cause == EACCES || cause == EPERM));
}

static bool follow_on(struct events *events, const struct event_ring *ring, pid_t tid,
                      uint64_t flags, bool is_twin)
{
    struct perf_event_attr attr = events_attr(events, is_twin);
    attr.flags |= flags;
    int fd = perf_open(&attr, tid, ring->cpu, 0);
    if (fd >= 0 && is_twin)
        ARRAY_PUSH(events->side_band_fds, fd);
    else if (fd >= 0)
        ARRAY_PUSH(events->task_events, (struct task_event){fd, ring->cpu});
    return fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0;
}

static bool follow_each(struct events *events, size_t first_ring, uint64_t flags,
                        const struct target *target, const number_list *tids, struct error *error)
{
    ARRAY_EACH (tid, *tids) {
        for (size_t i = first_ring; i < events->rings.count; i++) {
            const struct event_ring *ring = &events->rings.items[i];
            bool is_followed =
                follow_on(events, ring, *tid, flags, false) &&
                (!events_have_twins(events) || follow_on(events, ring, *tid, flags, true));
            if (!is_followed && !may_skip(target, errno)) {
                perf_explain(errno, false, error);
                return FAIL_IN(error, "thread %d", *tid);
            }
        }
    }
    return true;
}

static bool has_newcomer(const number_list *before, const number_list *after)
{
    size_t at = 0;
    ARRAY_EACH (tid, *after) {
        while (at < before->count && before->items[at] < *tid)
            at++;
        if (at == before->count || before->items[at] != *tid)
            return true;
    }
    return false;
}

/* A thread that starts while we attach may or may not inherit an event. Attaching to it as well
 * could count it twice, so we start over. */
bool threads_follow(struct events *events, size_t first_ring, const struct target *target,
                    uint64_t extra_flags, struct error *error)
{
    const size_t first_twin = events->side_band_fds.count;
    const size_t first_fd = events->task_events.count;
    number_list before = {0};
    number_list after = {0};
    bool is_attached = true;
    for (int tries = 0; is_attached && tries < ATTACH_TRIES; tries++) {
        while (events->task_events.count > first_fd)
            close(events->task_events.items[--events->task_events.count].fd);
        while (events->side_band_fds.count > first_twin)
            close(events->side_band_fds.items[--events->side_band_fds.count]);
        list_threads(target, &before);
        is_attached =
            follow_each(events, first_ring, ATTR_INHERIT | extra_flags, target, &before, error);
        list_threads(target, &after);
        if (!has_newcomer(&before, &after))
            break;
    }
    ARRAY_FREE(before);
    ARRAY_FREE(after);
    return is_attached && (events->task_events.count > first_fd ||
                           FAIL(error, "the process has exited; give a running one"));
}
