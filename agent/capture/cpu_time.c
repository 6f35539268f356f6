#include "agent/capture/cpu_time.h"

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/perf/probe.h"

/* With more threads than this, the accounts must do alone. */
#define MAX_COUNTERS 256

static bool read_process(int proc_fd, struct cpu_time_reading *reading)
{
    clockid_t clock;
    struct timespec own;
    struct task_stat stat;
    if (!reading->pid || clock_getcpuclockid(reading->pid, &clock) != 0 ||
        clock_gettime(clock, &own) != 0 || !proc_read_stat(proc_fd, reading->pid, &stat))
        return false;
    reading->own_ns = timespec_ns(own);
    /* init also reaps everyone's orphans. */
    if (reading->pid != 1)
        reading->children_ns = stat.children_cpu_ns;
    return true;
}

static void list_older_children(struct cpu_time *time)
{
    number_list pids = {0};
    proc_list_processes(time->proc_fd, &pids);
    struct task_stat stat;
    ARRAY_EACH (pid, pids) {
        if (!proc_read_stat(time->proc_fd, *pid, &stat))
            continue;
        ARRAY_EACH (parent, time->latest)
            if (parent->pid == stat.parent)
                ARRAY_PUSH(time->older_children, *pid);
    }
    ARRAY_FREE(pids);
}

static void open_counters(struct cpu_time *time, const struct target *target, uint64_t flags)
{
    const struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_CPU_CLOCK,
                                         .flags = ATTR_INHERIT | (flags & ATTR_EXCLUDE_KERNEL)};
    number_list tids = {0};
    ARRAY_EACH (pid, target->pids)
        proc_list_threads(target->proc_fd, *pid, &tids);
    for (size_t i = 0; tids.count <= MAX_COUNTERS && i < tids.count; i++) {
        int fd = perf_open(&attr, tids.items[i], -1, 0);
        if (fd >= 0)
            ARRAY_PUSH(time->counter_fds, fd);
    }
    ARRAY_FREE(tids);
}

void cpu_time_begin(struct cpu_time *time, const struct target *target, const struct events *events)
{
    *time = (struct cpu_time){.proc_fd = target->proc_fd};
    if (events->kind != EVENT_CPU || !target->pids.count)
        return;
    time->host = proc_read_host_time(time->proc_fd);
    if (events->scope != SCOPE_THREADS)
        open_counters(time, target, events->attr.flags);
    for (size_t i = 0; i < target->given_count; i++)
        ARRAY_PUSH(time->latest, (struct cpu_time_reading){target->pids.items[i]});
    if (target->kind == TARGET_PROCESSES)
        list_older_children(time);
    ARRAY_EACH (reading, time->latest)
        if (!read_process(time->proc_fd, reading))
            reading->pid = 0;
}

void cpu_time_free(struct cpu_time *time)
{
    ARRAY_EACH (fd, time->counter_fds)
        close(*fd);
    ARRAY_FREE(time->counter_fds);
    ARRAY_FREE(time->latest);
    ARRAY_FREE(time->older_children);
}

/* Returns whether there were any. */
static bool forget_reaped_children(struct cpu_time *time)
{
    size_t before = time->older_children.count;
    size_t left = 0;
    ARRAY_EACH (pid, time->older_children)
        if (task_exists(*pid))
            time->older_children.items[left++] = *pid;
    time->older_children.count = left;
    return left < before;
}

void cpu_time_update(struct cpu_time *time)
{
    int64_t of_children = 0;
    ARRAY_EACH (latest, time->latest) {
        struct cpu_time_reading now = {latest->pid};
        if (!read_process(time->proc_fd, &now) || now.own_ns < latest->own_ns) {
            latest->pid = 0; /* it has gone, and its number may be another's */
            continue;
        }
        time->accounted_ns += now.own_ns - latest->own_ns;
        of_children += now.children_ns - latest->children_ns;
        *latest = now;
    }
    if (of_children > 0 && !forget_reaped_children(time))
        time->accounted_ns += of_children;
}

void cpu_time_end_command(struct cpu_time *time, const struct rusage *usage)
{
    time->accounted_ns = timeval_ns(usage->ru_utime) + timeval_ns(usage->ru_stime);
    time->latest.count = 0;
}

/* Steal is known only for the host, so the target is taken to have lost the same share. */
static void note_counted(struct cpu_time *time, int64_t counted)
{
    if (counted <= time->counted_ns)
        return;
    struct host_time host = proc_read_host_time(time->proc_fd);
    double busy = host.busy - time->host.busy;
    double steal = host.steal - time->host.steal;
    if (steal > 0 && steal <= busy)
        time->stolen_ns += (int64_t)((double)(counted - time->counted_ns) * steal / busy);
    time->counted_ns = counted;
    time->host = host;
}

int64_t cpu_time_read(struct cpu_time *time, const struct events *events)
{
    uint64_t counted = events->scope == SCOPE_THREADS ? events_read(events).count : 0;
    uint64_t count;
    ARRAY_EACH (fd, time->counter_fds)
        counted += read(*fd, &count, sizeof count) == sizeof count ? count : 0;
    cpu_time_update(time);
    note_counted(time, (int64_t)counted);
    return MAX(time->counted_ns - time->stolen_ns, time->accounted_ns);
}
