#include "agent/capture/events.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "agent/capture/period.h"
#include "agent/capture/sizing.h"
#include "agent/capture/threads.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/log.h"
#include "compat/perf/probe.h"
#include "compat/random.h"

/* A process as short as `true` runs for two or three periods of this rate. */
#define FAST_CLOCK_RATE 4000
#define FAST_CLOCK_MAX_FACTOR 100

enum opening {
    OPENED,
    DENIED,
    FAILED,
    NO_ROOM
};

/* What events_open works from. */
struct plan {
    struct target *target;
    number_list cpus;
    size_t ring_memory, full_ring_memory;
};

int64_t allowed_frequency(int64_t wanted)
{
    long most = read_number("/proc/sys/kernel/perf_event_max_sample_rate", 0);
    return most > 0 ? MIN(wanted, most) : wanted;
}

int64_t events_frequency(const struct events *events)
{
    return NS_PER_SECOND / events->period_ns;
}

/* The kernel's own timer needs no PMU, and so works alike on metal and in any VM. */
static struct perf_event_attr best_attr(enum unwind_mode unwind, int64_t frequency)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = (uint64_t)(NS_PER_SECOND / frequency),
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN,
        .read_format = PERF_FORMAT_LOST,
        .flags = ATTR_DISABLED | ATTR_EXCLUDE_IDLE | ATTR_WATERMARK | ATTR_SAMPLE_ID_ALL |
                 ATTR_USE_CLOCKID | (ATTR_SIDE_BAND & ~ATTR_CONTEXT_SWITCH),
        .sample_regs_user = perf_register_mask,
        .sample_stack_user = PERF_MAX_STACK_COPY,
        .clockid = CLOCK_MONOTONIC,
    };
    if (unwind != UNWIND_FRAME_POINTERS)
        attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    if (unwind == UNWIND_DWARF)
        attr.flags |= ATTR_EXCLUDE_CALLCHAIN_USER;
    return attr;
}

/* RHEL 6 and Linux 3.14 to 4.1 restart a timer on the CPU that asks. That one is then sampled twice
 * and the event's own never. Records of context switches came after the fix. */
static bool restarts_timers_in_place(struct perf_event_attr attr)
{
    attr.flags |= ATTR_CONTEXT_SWITCH;
    return perf_accepts(perf_open, &attr);
}

static bool probe(struct events *events, const struct capture_settings *settings, int64_t frequency,
                  struct error *error)
{
    events->attr = best_attr(settings->unwind, allowed_frequency(frequency));
    if (!perf_probe(perf_open, &events->attr, error))
        return false;
    if (events->is_first)
        events->quirks = quirks_find(&events->attr);
    else
        events->attr.flags &= ~(uint64_t)ATTR_SIDE_BAND;
    events->can_restart_timers =
        events->kind == EVENT_CPU && restarts_timers_in_place(events->attr);
    events->period_ns = (int64_t)events->attr.sample_period;
    if (events->attr.sample_type & PERF_SAMPLE_STACK_USER)
        events->wanted_copy =
            settings->stack_size ? (size_t)settings->stack_size : PERF_MAX_STACK_COPY;
    if (!event_adapt(events->kind, &events->attr, error))
        return false;
    /* RHEL 7 stamps monotonic time a tick early while another CPU advances the clock, which would
     * give a sample the wrong span. It reads this clock under a lock. */
    if (events->kind == EVENT_CPU && events->quirks.has_stale_sp && events->attr.clockid &&
        !suspended_ns())
        events->attr.clockid = CLOCK_BOOTTIME;
    if (events->is_first && (events->quirks.lost[0] || events->quirks.lost[1] ||
                             events->quirks.has_bp_in_bx || events->quirks.has_stale_sp))
        log_detail("registers lost: %#x in user mode, %#x in the kernel%s%s",
                   events->quirks.lost[0], events->quirks.lost[1],
                   events->quirks.has_bp_in_bx ? "; BP comes in BX" : "",
                   events->quirks.has_stale_sp ? "; SP is stale in system calls" : "");
    return events->wanted_copy || settings->unwind != UNWIND_DWARF ||
           FAIL(error, "this kernel cannot copy stacks; use --unwind auto or fp");
}

static size_t mapped_size(const struct events *events)
{
    return events->ring_size + (size_t)getpagesize();
}

static void close_rings(struct events *events)
{
    while (events->side_band_fds.count)
        close(events->side_band_fds.items[--events->side_band_fds.count]);
    while (events->rings.count) {
        struct event_ring *ring = &events->rings.items[--events->rings.count];
        munmap(ring->memory, mapped_size(events));
        close_fd(&ring->successor_fd);
        close_fd(&ring->witness_fd);
        close_fd(&ring->fd);
    }
}

struct perf_event_attr events_attr(const struct events *events, bool is_twin)
{
    struct perf_event_attr attr = events->attr;
    if (is_twin)
        event_shape_as_side_band(&attr);
    else if (events_have_twins(events))
        attr.flags &= ~(uint64_t)ATTR_SIDE_BAND | ATTR_CONTEXT_SWITCH;
    return attr;
}

static int open_on_cpu(const struct events *events, const struct target *target, int cpu,
                       bool is_twin)
{
    struct perf_event_attr attr = events_attr(events, is_twin);
    if (events->scope == SCOPE_CPU)
        return perf_open(&attr, -1, cpu, 0);
    if (events->scope == SCOPE_CGROUP)
        return perf_open(&attr, target->cgroup.fd, cpu, PERF_FLAG_PID_CGROUP);
    /* A thread's event cannot hold the ring: once the thread exits, polling it never blocks. So
     * one on ourselves does, and stays off. */
    attr.flags &= ~(uint64_t)ATTR_SIDE_BAND;
    return perf_open(&attr, 0, cpu, 0);
}

static bool add_twin(struct events *events, const struct target *target,
                     const struct event_ring *ring, struct error *error)
{
    if (!events_have_twins(events) || events->scope == SCOPE_THREADS)
        return true;
    int fd = open_on_cpu(events, target, ring->cpu, true);
    if (fd >= 0)
        ARRAY_PUSH(events->side_band_fds, fd);
    if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0)
        return true;
    perf_explain(errno, true, error);
    return false;
}

static int open_witness(const struct events *events, int cpu)
{
    const struct perf_event_attr counter = {.type = PERF_TYPE_SOFTWARE,
                                            .config = PERF_COUNT_SW_CPU_CLOCK,
                                            .flags = events->attr.flags & ATTR_EXCLUDE_KERNEL};
    bool is_clock = events->attr.type == counter.type && events->attr.config == counter.config;
    return events->scope == SCOPE_CGROUP || (events->scope == SCOPE_CPU && !is_clock)
               ? perf_open(&counter, -1, cpu, 0)
               : -1;
}

static enum opening add_ring(struct events *events, const struct target *target, int cpu,
                             struct error *error)
{
    AUTO_CLOSE int fd = open_on_cpu(events, target, cpu, false);
    int cause = errno;
    if (fd < 0 && cause == ENODEV)
        return OPENED; /* it has just gone offline */
    if (fd < 0) {
        perf_explain(cause, events->scope != SCOPE_THREADS, error);
        return cause == EACCES || cause == EPERM ? DENIED : FAILED;
    }
    void *memory = mmap(NULL, mapped_size(events), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        error_set(error, "cannot lock memory for a ring on each CPU; raise ulimit -l or "
                         "kernel.perf_event_mlock_kb, or end this user's other profilers");
        return NO_ROOM;
    }
    struct event_ring ring = {cpu, take_fd(&fd), memory, -1, open_witness(events, cpu), true};
    ARRAY_PUSH(events->rings, ring);
    return add_twin(events, target, &ring, error) ? OPENED : FAILED;
}

static enum opening open_rings_of_size(struct events *events, const struct plan *plan, size_t size,
                                       struct error *error)
{
    events->ring_size = size;
    if (events->kind == EVENT_FAST_CLOCK) {
        events->period_ns = NS_PER_SECOND / affordable_frequency(events_frequency(events), size);
        events->attr.sample_period =
            (uint64_t)choose_timer_period(events->period_ns, random_seed());
    }
    events->attr.sample_stack_user =
        (uint32_t)choose_stack_copy(events_frequency(events), size, events->wanted_copy);
    events->attr.wakeup_watermark = (uint32_t)size / 2;
    ARRAY_EACH (cpu, plan->cpus) {
        enum opening outcome = add_ring(events, plan->target, *cpu, error);
        if (outcome != OPENED) {
            close_rings(events);
            return outcome;
        }
    }
    error_set(error, "no CPU takes a perf event; check /sys/devices/system/cpu/online");
    return events->rings.count ? OPENED : FAILED;
}

static size_t ring_size_within(const struct events *events, const struct plan *plan, size_t memory)
{
    return choose_ring_size(events_frequency(events), events->wanted_copy,
                            memory / MAX(plan->cpus.count, 1));
}

/* Halves the rings, and the copy with them, until they fit the memory that may be locked. */
static enum opening open_rings(struct events *events, const struct plan *plan,
                               enum event_scope scope, struct error *error)
{
    events->scope = scope;
    events->full_ring_size = ring_size_within(events, plan, plan->full_ring_memory);
    enum opening outcome = NO_ROOM;
    for (size_t size = ring_size_within(events, plan, plan->ring_memory);
         outcome == NO_ROOM && size >= least_ring_size(); size /= 2)
        outcome = open_rings_of_size(events, plan, size, error);
    return outcome;
}

static bool open_on_threads(struct events *events, const struct plan *plan, struct error *error)
{
    uint64_t flags = plan->target->kind == TARGET_COMMAND ? ATTR_ENABLE_ON_EXEC : 0;
    events->is_on = flags != 0;
    return open_rings(events, plan, SCOPE_THREADS, error) == OPENED &&
           threads_follow(events, 0, plan->target, flags, error);
}

/* A thread's own event starts with a whole period on each CPU, and what is left of that ends with
 * the thread. So short processes and crowds of threads go unseen, unless the CPUs do the counting.
 * An event that records every occurrence misses none, and on CPUs would pay for other processes'.
 */
static bool prefers_cpus(const struct events *events)
{
    return events->kind == EVENT_CPU || events->kind == EVENT_PAGE_FAULTS;
}

static enum opening open_on_cpus(struct events *events, const struct plan *plan,
                                 struct error *error)
{
    const uint64_t flags = events->attr.flags;
    bool is_host = plan->target->kind == TARGET_HOST;
    /* Interrupts of an idle CPU count as the idle task's, and only names tell them from idling. */
    if (is_host && events->kind == EVENT_CPU && !(flags & ATTR_EXCLUDE_KERNEL) &&
        kallsyms_has_addresses())
        events->attr.flags &= ~(uint64_t)ATTR_EXCLUDE_IDLE;
    enum opening outcome = open_rings(events, plan, SCOPE_CPU, error);
    if (outcome != OPENED)
        events->attr.flags = flags;
    events->needs_filter = outcome == OPENED && !is_host;
    if (events->needs_filter)
        log_detail("sampling all CPUs, and keeping only the target's samples");
    return outcome;
}

static bool open_for_target(struct events *events, const struct plan *plan, struct error *error)
{
    struct target *target = plan->target;
    /* RHEL 6, which lacks use_clockid, can log a kernel warning over a cgroup event. */
    if (target->kind == TARGET_CGROUP && events->attr.flags & ATTR_USE_CLOCKID &&
        open_rings(events, plan, SCOPE_CGROUP, error) == OPENED)
        return true;
    if (!prefers_cpus(events) && target->pids.count &&
        threads_fit_descriptors(target, plan->cpus.count * (events_have_twins(events) ? 2 : 1)))
        return open_on_threads(events, plan, error);
    enum opening outcome = open_on_cpus(events, plan, error);
    if (outcome != DENIED)
        return outcome == OPENED;
    return (target->pids.count || target_narrow(target)) && open_on_threads(events, plan, error);
}

bool events_lose_syscall_stacks(const struct events *events)
{
    return events->quirks.has_stale_sp && !events->quirks.has_slow_syscalls &&
           events->wanted_copy && !(events->attr.flags & ATTR_EXCLUDE_KERNEL);
}

static bool open_kind(struct events *events, const struct capture_settings *settings,
                      struct pace pace, struct target *target, struct error *error)
{
    struct plan plan = {.target = target,
                        .ring_memory = (size_t)pace.ring_memory,
                        .full_ring_memory = (size_t)settings->ring_memory};
    list_online_cpus(&plan.cpus);
    bool is_open =
        probe(events, settings, pace.frequency, error) && open_for_target(events, &plan, error);
    if (is_open && events->is_first && events_lose_syscall_stacks(events) &&
        capture_wants_syscall_stacks(settings))
        events->slow_syscalls_fd = quirks_slow_syscalls(&events->quirks);
    ARRAY_FREE(plan.cpus);
    return is_open;
}

static void close_kind(struct events *events)
{
    ARRAY_EACH (event, events->task_events)
        close(event->fd);
    if (events->quirks.has_slow_syscalls && events->is_first)
        close(events->slow_syscalls_fd);
    events->quirks.has_slow_syscalls = false;
    close_rings(events);
    ARRAY_FREE(events->task_events);
    ARRAY_FREE(events->side_band_fds);
    ARRAY_FREE(events->rings);
}

static void close_dense(struct events *events)
{
    while (events->dense) {
        struct events *dense = events->dense;
        events->dense = dense->dense;
        close_kind(dense);
        free(dense);
    }
}

static bool open_dense(struct events *events, enum event_kind kind,
                       const struct capture_settings *settings, struct pace pace,
                       struct target *target, struct error *error)
{
    events->dense = NEW(struct events);
    *events->dense = (struct events){.kind = kind, .quirks = events->quirks};
    if (open_kind(events->dense, settings, pace, target, error))
        return true;
    close_dense(events);
    return false;
}

static int64_t memory_of_rings(const struct events *events)
{
    return (int64_t)(events->ring_size * events->rings.count);
}

/* The capture goes on without it, and then more time is [unsampled]. */
static void try_fast_clock(struct events *events, const struct capture_settings *settings,
                           struct pace pace, struct target *target)
{
    struct error error;
    pace.frequency = MIN(FAST_CLOCK_RATE, FAST_CLOCK_MAX_FACTOR * pace.frequency);
    pace.ring_memory = MIN(pace.ring_memory - memory_of_rings(events), memory_of_rings(events));
    if (open_dense(events, EVENT_FAST_CLOCK, settings, pace, target, &error) &&
        (events->dense->period_ns > events->period_ns / 2 ||
         events->dense->ring_size < events->ring_size / 2))
        close_dense(events);
}

static bool open_cpu_clock(struct events *events, const struct capture_settings *settings,
                           struct pace pace, struct target *target, struct error *error)
{
    if (!open_kind(events, settings, pace, target, error))
        return false;
    if (events->scope != SCOPE_THREADS || events_frequency(events) > FAST_CLOCK_RATE / 2 ||
        !threads_fit_twice(events))
        return true;
    try_fast_clock(events, settings, pace, target);
    struct pace halved = {pace.frequency, memory_of_rings(events) / 2};
    if (events->dense ||
        affordable_frequency(FAST_CLOCK_RATE, events->ring_size / 2) < 2 * pace.frequency)
        return true;
    /* The first rings took all the memory that may be locked. */
    close_kind(events);
    *events = (struct events){.kind = EVENT_CPU, .is_first = true};
    if (!open_kind(events, settings, halved, target, error))
        return false;
    try_fast_clock(events, settings, pace, target);
    return true;
}

bool events_open(struct events *events, const struct capture_settings *settings, struct pace pace,
                 struct target *target, struct error *error)
{
    static const enum event_kind dense_kinds[MAX_EVENTS] = {
        [EVENT_PAGE_FAULTS] = EVENT_EACH_PAGE_FAULT,
        [EVENT_MEMORY] = EVENT_EACH_PAGE_FAULT,
        [EVENT_OFF_CPU] = EVENT_SWITCH_STACKS,
    };
    if (events->kind == EVENT_CPU)
        return open_cpu_clock(events, settings, pace, target, error);
    enum event_kind dense = dense_kinds[events->kind];
    if (!event_is_dense(dense))
        return open_kind(events, settings, pace, target, error);
    /* Dense samples fill a ring a thousand times faster, and must not crowd out the others. */
    pace.ring_memory /= events->kind == EVENT_MEMORY ? 3 : 2;
    if (!open_kind(events, settings, pace, target, error))
        return false;
    if (events->kind == EVENT_MEMORY) {
        pace.frequency = (pace.frequency + 1) / 2;
        return open_dense(events, dense, settings, pace, target, error) &&
               open_dense(events->dense, EVENT_FAULT_STACKS, settings, pace, target, error);
    }
    /* Page faults are weighed rightly without, though less finely. */
    return open_dense(events, dense, settings, pace, target, error) ||
           events->kind == EVENT_PAGE_FAULTS;
}

void events_close(struct events *events)
{
    close_dense(events);
    close_kind(events);
}

/* A CPU's events die when it goes offline, and nothing tells of it but that their clocks stand. */
static bool has_died(const struct event_ring *ring)
{
    int fd = ring->witness_fd >= 0 ? ring->witness_fd : ring_writer(ring);
    uint64_t before = event_read(fd).count;
    /* The scheduler's clock may also stand until the next tick. */
    const int longest_tick_ms = 10;
    for (int ms = 0; event_read(fd).count == before; ms++) {
        if (ms > longest_tick_ms)
            return true;
        usleep(1000);
    }
    return false;
}

/* The new event writes to the old ring, so the sampler need not know. */
static bool revive(struct events *events, const struct target *target, struct event_ring *ring,
                   struct error *error)
{
    AUTO_CLOSE int fd = open_on_cpu(events, target, ring->cpu, false);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0) {
        perf_explain(errno, true, error);
        return false;
    }
    ioctl(ring_writer(ring), PERF_EVENT_IOC_DISABLE, 0);
    events->past_losses += event_read(ring_writer(ring)).lost;
    close_fd(&ring->successor_fd);
    close_fd(&ring->witness_fd);
    ring->successor_fd = take_fd(&fd);
    ring->has_new_writer = true;
    ring->witness_fd = open_witness(events, ring->cpu);
    return add_twin(events, target, ring, error);
}

static bool take_on(struct events *events, struct target *target, int cpu, struct error *error)
{
    size_t first_ring = events->rings.count;
    bool is_open = add_ring(events, target, cpu, error) == OPENED;
    if (events->rings.count > first_ring && events->scope == SCOPE_THREADS) {
        target_refresh(target);
        is_open = threads_follow(events, first_ring, target, 0, error);
    }
    return is_open;
}

static void follow_cpu(struct events *events, struct target *target, int cpu)
{
    struct event_ring *known = NULL;
    ARRAY_EACH (ring, events->rings)
        if (ring->cpu == cpu)
            known = ring;
    /* A thread's events go with the thread, and outlast a CPU's absence. */
    if (known && (events->scope == SCOPE_THREADS || !has_died(known)))
        return;
    struct error error;
    size_t ring_count = events->rings.count;
    if (!(known ? revive(events, target, known, &error) : take_on(events, target, cpu, &error)))
        log_warning("CPU %d came online, but goes unsampled: %s", cpu, error.text);
    else if (events->is_first && (known || events->rings.count > ring_count))
        log_note("CPU %d came online, and is sampled from now on", cpu);
    events_switch(events, events->is_on);
}

void events_follow_cpus(struct events *events, struct target *target)
{
    number_list cpus = {0};
    list_online_cpus(&cpus);
    ARRAY_EACH (cpu, cpus)
        follow_cpu(events, target, *cpu);
    ARRAY_FREE(cpus);
}
