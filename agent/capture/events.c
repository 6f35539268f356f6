#include "agent/capture/events.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "agent/capture/sizing.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/log.h"
#include "compat/perf/probe.h"
#include "unwind/machine.h"

enum {
    /* Past this many, following each thread costs the kernel more than sampling the whole host. */
    MAX_TASK_EVENTS = 8192,
    OTHER_DESCRIPTORS = 24,
    ATTACH_TRIES = 4,
    SIDE_BAND = ATTR_MMAP | ATTR_MMAP2 | ATTR_COMM | ATTR_COMM_EXEC | ATTR_TASK,
};

/* Whose time a ring's own event measures. */
struct scope {
    pid_t pid;
    unsigned long flags;
    bool only_holds_ring;
};

static const struct scope whole_cpu = {.pid = -1};
/* A thread's event cannot hold the ring: once the thread exits, polling it never blocks. */
static const struct scope idle_on_ourselves = {.pid = 0, .only_holds_ring = true};

static int64_t allowed_frequency(int64_t wanted)
{
    long most = read_number("/proc/sys/kernel/perf_event_max_sample_rate", 0);
    if (most <= 0 || wanted <= most)
        return wanted;
    log_note("sampling at %ld Hz, which is all that kernel.perf_event_max_sample_rate allows",
             most);
    return most;
}

static struct perf_attr best_attr(const struct capture_settings *settings)
{
    struct perf_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_CPU_CLOCK,
        .sample_period = (uint64_t)(NS_PER_SECOND / allowed_frequency(settings->frequency)),
        .sample_type = SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_CALLCHAIN,
        .read_format = READ_LOST,
        .flags = ATTR_DISABLED | ATTR_EXCLUDE_IDLE | ATTR_WATERMARK | ATTR_SAMPLE_ID_ALL |
                 ATTR_USE_CLOCKID | SIDE_BAND,
        .sample_regs_user = perf_register_mask,
        .sample_stack_user = PERF_MAX_STACK_COPY,
        .clockid = CLOCK_MONOTONIC,
    };
    if (settings->unwind != UNWIND_FRAME_POINTERS)
        attr.sample_type |= SAMPLE_REGS_USER | SAMPLE_STACK_USER;
    if (settings->unwind == UNWIND_DWARF)
        attr.flags |= ATTR_EXCLUDE_CALLCHAIN_USER;
    return attr;
}

static bool probe(struct events *events, const struct capture_settings *settings,
                  struct error *error)
{
    const struct perf_attr best = events->attr = best_attr(settings);
    if (!perf_probe(perf_open, &events->attr, error))
        return false;
    events->quirks = quirks_find(&events->attr);
    log_detail("registers lost: %#x in user mode, %#x in the kernel%s", events->quirks.lost[0],
               events->quirks.lost[1], events->quirks.has_bp_in_bx ? "; BP comes in BX" : "");
    if (events->attr.flags & ATTR_EXCLUDE_KERNEL)
        log_note(
            "time in the kernel is left out; run as root, or set kernel.perf_event_paranoid to 1");
    if ((best.sample_type & ~events->attr.sample_type & SAMPLE_STACK_USER) == 0)
        return true;
    if (settings->unwind == UNWIND_DWARF)
        return FAIL(error, "this kernel cannot copy stacks; use --unwind auto or fp");
    log_note("this kernel cannot copy stacks, so only code with frame pointers will have callers");
    return true;
}

static void close_rings(struct events *events)
{
    ARRAY_EACH (ring, events->rings) {
        if (ring->memory != MAP_FAILED)
            munmap(ring->memory, events->ring_size + (size_t)getpagesize());
        close(ring->fd);
    }
    events->rings.count = 0;
}

static void close_task_events(struct events *events)
{
    ARRAY_EACH (fd, events->task_fds)
        close(*fd);
    events->task_fds.count = 0;
}

enum opening {
    OPENED,
    REFUSED,
    NO_ROOM
};

static enum opening open_rings_of_size(struct events *events, const number_list *cpus,
                                       struct scope scope)
{
    struct perf_attr attr = events->attr;
    if (scope.only_holds_ring)
        attr.flags &= ~(uint64_t)SIDE_BAND;
    ARRAY_EACH (cpu, *cpus) {
        int fd = perf_open(&attr, scope.pid, *cpu, scope.flags);
        if (fd < 0 && errno == ENODEV)
            continue; /* it has just gone offline */
        if (fd < 0)
            return REFUSED;
        void *memory = mmap(NULL, events->ring_size + (size_t)getpagesize(), PROT_READ | PROT_WRITE,
                            MAP_SHARED, fd, 0);
        ARRAY_PUSH(events->rings, (struct event_ring){*cpu, fd, memory});
        if (memory == MAP_FAILED)
            return NO_ROOM;
    }
    return events->rings.count ? OPENED : REFUSED;
}

/* Halves the rings, and the copy with them, until they fit the memory that may be locked. */
static bool open_rings(struct events *events, const struct capture_settings *settings,
                       const number_list *cpus, struct scope scope, struct error *error)
{
    int64_t frequency = NS_PER_SECOND / (int64_t)events->attr.sample_period;
    size_t wanted_copy = settings->stack_size ? (size_t)settings->stack_size : PERF_MAX_STACK_COPY;
    if (!(events->attr.sample_type & SAMPLE_STACK_USER))
        wanted_copy = 0;
    events->ring_size = choose_ring_size(frequency, wanted_copy,
                                         (size_t)settings->ring_memory / GREATER(cpus->count, 1));
    for (; events->ring_size >= GREATER(LEAST_RING_SIZE, (size_t)getpagesize());
         events->ring_size /= 2) {
        events->attr.sample_stack_user =
            (uint32_t)choose_stack_copy(frequency, events->ring_size, wanted_copy);
        events->attr.wakeup_watermark = (uint32_t)events->ring_size / 2;
        enum opening outcome = open_rings_of_size(events, cpus, scope);
        if (outcome == OPENED) {
            if (events->attr.sample_stack_user + 8 < wanted_copy)
                log_note("copying %" PRIu32 " KiB of each stack; for more, lower -F, or raise "
                         "--ring-memory and ulimit -l",
                         events->attr.sample_stack_user / 1024);
            return true;
        }
        int cause = errno;
        close_rings(events);
        if (outcome == REFUSED) {
            perf_explain(cause, !scope.only_holds_ring, error);
            return false;
        }
    }
    return FAIL(error, "cannot lock memory for even the smallest rings; raise ulimit -l or "
                       "kernel.perf_event_mlock_kb");
}

static void list_threads(const struct target *target, int proc_fd, number_list *tids)
{
    tids->count = 0;
    ARRAY_EACH (pid, target->pids)
        proc_list_threads(proc_fd, *pid, tids);
}

static bool follow_threads(struct events *events, const struct target *target,
                           const number_list *tids, struct error *error)
{
    struct perf_attr attr = events->attr;
    attr.flags |= ATTR_INHERIT | (target->kind == TARGET_COMMAND ? ATTR_ENABLE_ON_EXEC : 0);
    ARRAY_EACH (tid, *tids) {
        ARRAY_EACH (ring, events->rings) {
            int fd = perf_open(&attr, *tid, ring->cpu, 0);
            if (fd >= 0)
                ARRAY_PUSH(events->task_fds, fd);
            if (fd >= 0 ? ioctl(fd, PERF_IOC_SET_OUTPUT, ring->fd) != 0 : errno != ESRCH) {
                perf_explain(errno, false, error);
                return FAIL_IN(error, "thread %d", *tid);
            }
        }
    }
    return events->task_fds.count || FAIL(error, "the process has exited; give a running one");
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
static bool attach(struct events *events, const struct target *target, int proc_fd,
                   struct error *error)
{
    number_list before = {0};
    number_list after = {0};
    bool is_attached = true;
    for (int tries = 0; is_attached && tries < ATTACH_TRIES; tries++) {
        close_task_events(events);
        list_threads(target, proc_fd, &before);
        is_attached = follow_threads(events, target, &before, error);
        list_threads(target, proc_fd, &after);
        if (!has_newcomer(&before, &after))
            break;
    }
    ARRAY_FREE(before);
    ARRAY_FREE(after);
    return is_attached;
}

static bool can_follow_each_thread(const struct target *target, int proc_fd, size_t cpus)
{
    number_list tids = {0};
    list_threads(target, proc_fd, &tids);
    size_t wanted = (tids.count + 1) * cpus;
    ARRAY_FREE(tids);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return wanted <= MAX_TASK_EVENTS && wanted + OTHER_DESCRIPTORS <= limit.rlim_cur;
}

static bool open_for_target(struct events *events, const struct capture_settings *settings,
                            const struct target *target, int proc_fd, const number_list *cpus,
                            struct error *error)
{
    /* RHEL 6, which lacks use_clockid, can log a kernel warning over a cgroup event. */
    if (target->kind == TARGET_CGROUP && events->attr.flags & ATTR_USE_CLOCKID &&
        open_rings(events, settings, cpus, (struct scope){target->cgroup.fd, PERF_OPEN_CGROUP},
                   error))
        return true;
    bool follows_threads = target->pids.count > 0;
    if (!follows_threads || !can_follow_each_thread(target, proc_fd, cpus->count)) {
        events->needs_filter =
            open_rings(events, settings, cpus, whole_cpu, error) && target->kind != TARGET_HOST;
        if (events->needs_filter)
            log_detail("sampling all CPUs, and keeping only the target's samples");
        if (events->rings.count || !follows_threads)
            return events->rings.count > 0;
    }
    return open_rings(events, settings, cpus, idle_on_ourselves, error) &&
           attach(events, target, proc_fd, error);
}

bool events_open(struct events *events, const struct capture_settings *settings,
                 const struct target *target, int proc_fd, struct error *error)
{
    *events = (struct events){0};
    number_list cpus = {0};
    list_online_cpus(&cpus);
    bool is_open = probe(events, settings, error) &&
                   open_for_target(events, settings, target, proc_fd, &cpus, error);
    ARRAY_FREE(cpus);
    return is_open;
}

void events_close(struct events *events)
{
    close_task_events(events);
    close_rings(events);
    ARRAY_FREE(events->task_fds);
    ARRAY_FREE(events->rings);
}

static size_t count_sampling(const struct events *events)
{
    return events->task_fds.count ? events->task_fds.count : events->rings.count;
}

static int sampling_fd(const struct events *events, size_t position)
{
    return events->task_fds.count ? events->task_fds.items[position]
                                  : events->rings.items[position].fd;
}

void events_switch(const struct events *events, bool is_on)
{
    for (size_t i = 0; i < count_sampling(events); i++)
        ioctl(sampling_fd(events, i), is_on ? PERF_IOC_ENABLE : PERF_IOC_DISABLE, 0);
}

struct event_totals events_read(const struct events *events)
{
    struct event_totals totals = {0};
    for (size_t i = 0; i < count_sampling(events); i++) {
        uint64_t values[2] = {0}; /* the count, and with READ_LOST the losses */
        if (read(sampling_fd(events, i), values, sizeof values) <= 0)
            continue;
        if (events->task_fds.count && !(events->attr.flags & ATTR_EXCLUDE_KERNEL))
            totals.task_cpu_ns += (int64_t)values[0];
        totals.lost += values[1];
    }
    return totals;
}

int64_t events_time_to_fill(const struct events *events)
{
    size_t samples = events->ring_size / sample_size(events->attr.sample_stack_user);
    return (int64_t)(samples * events->attr.sample_period);
}
