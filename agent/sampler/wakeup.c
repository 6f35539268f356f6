#include "agent/sampler/wakeup.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "compat/clock.h"
#include "compat/syscalls.h"

/* Events may take up this part of the limit on descriptors. */
#define DESCRIPTOR_SHARE 4
#define TIME_TO_MOVE (NS_PER_MS / 10)
#define SHORTEST_PAUSE (2 * NS_PER_MS)
#define STARVATION (200 * NS_PER_MS)
#define UNPINNED_TIME (30 * NS_PER_SECOND)
#define SAMPLES_TO_JUDGE 64

void wakeup_init(struct wakeup *wakeup, const struct events *events)
{
    *wakeup = (struct wakeup){.fd = -1, .events = events, .cpu = -1, .started_at = monotonic_ns()};
    sched_getaffinity(0, sizeof wakeup->allowed, &wakeup->allowed);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    /* The sampler's own going to sleep would wake it. */
    if (events->kind == EVENT_SWITCH_STACKS && events->scope != SCOPE_THREADS)
        return;
    if (events->scope != SCOPE_THREADS) {
        ARRAY_EACH (ring, events->rings)
            ARRAY_PUSH(wakeup->event_fds, ring->successor_fd >= 0 ? ring->successor_fd : ring->fd);
    } else if (events->task_fds.count <= limit.rlim_cur / DESCRIPTOR_SHARE) {
        ARRAY_EACH (fd, events->task_fds)
            ARRAY_PUSH(wakeup->event_fds, *fd);
    }
}

void wakeup_listen(struct wakeup *wakeup)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGIO);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    wakeup->fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    /* An earlier sampler may have left them on. */
    wakeup->is_on = wakeup->event_fds.count && fcntl(wakeup->event_fds.items[0], F_GETFL) & O_ASYNC;
    wakeup_follow(wakeup, NEVER);
}

static void move_to(struct wakeup *wakeup, int cpu)
{
    if (cpu == wakeup->cpu)
        return;
    wakeup->cpu = cpu;
    cpu_set_t one;
    CPU_ZERO(&one);
    if (cpu >= 0)
        CPU_SET(cpu, &one);
    if (cpu >= 0 && sched_setaffinity(0, sizeof one, &one) == 0)
        return;
    wakeup->cpu = -1;
    sched_setaffinity(0, sizeof wakeup->allowed, &wakeup->allowed);
}

void wakeup_close(struct wakeup *wakeup)
{
    move_to(wakeup, -1);
    if (wakeup->is_on)
        ask_for_short_slice(false);
    ARRAY_EACH (fd, wakeup->event_fds)
        close(*fd);
    ARRAY_FREE(wakeup->event_fds);
}

void wakeup_acknowledge(struct wakeup *wakeup)
{
    struct signalfd_siginfo signal;
    wakeup->was_signalled |= read(wakeup->fd, &signal, sizeof signal) > 0;
}

int64_t wakeup_follow(struct wakeup *wakeup, int64_t max_delay)
{
    bool is_wanted = max_delay == DELAY_NONE;
    if (is_wanted != wakeup->is_on) {
        wakeup->is_on = is_wanted;
        ARRAY_EACH (fd, wakeup->event_fds) {
            fcntl(*fd, F_SETOWN, getpid());
            fcntl(*fd, F_SETFL, is_wanted ? O_ASYNC : 0);
        }
        ask_for_short_slice(is_wanted);
    }
    /* A capture's first drains come early, to find out soon whether any process needs wake-ups. */
    if (!is_wanted)
        return MIN(max_delay, MAX((monotonic_ns() - wakeup->started_at) / 2, SHORTEST_PAUSE));
    /* On RHEL 6, the events that threads and children inherit send no signal. */
    return wakeup->was_signalled ? NEVER : MAX(wakeup->events->period_ns / 4, SHORTEST_PAUSE);
}

/* A thread of higher priority does not make way for us, and then any other CPU is better. */
static bool is_waiting_futile(struct runtime_host *runtimes)
{
    if (runtimes->awaited < SAMPLES_TO_JUDGE && runtimes->longest_wait < STARVATION)
        return false;
    bool is_futile = runtimes->longest_wait >= STARVATION ||
                     runtimes->awaited_in_vain > runtimes->awaited / 8 * 7;
    runtimes->awaited = runtimes->awaited_in_vain = 0;
    runtimes->longest_wait = 0;
    return is_futile;
}

static int next_cpu(const struct wakeup *wakeup, const struct runtime_host *runtimes, int64_t now)
{
    int64_t soonest = NEVER;
    int best = wakeup->cpu;
    int64_t period = wakeup->events->kind == EVENT_CPU ? (int64_t)wakeup->events->attr.sample_period
                                                       : wakeup->events->period_ns;
    for (size_t i = 0; i < runtimes->urgency.count; i++) {
        int cpu = runtimes->tracker->rings->all.items[i].cpu;
        int64_t due = runtimes->urgency.items[i].sampled_at + period;
        if (due > now + TIME_TO_MOVE * (cpu != wakeup->cpu) && due < soonest &&
            CPU_ISSET(cpu, &wakeup->allowed)) {
            soonest = due;
            best = cpu;
        }
    }
    return best;
}

/* Woken on another CPU, we would read a thread that has run on for some hundred calls. On its own,
 * it waits while we do. The timers are periodic, so each CPU's next sample can be foreseen. */
void wakeup_await(struct wakeup *wakeup, struct runtime_host *runtimes)
{
    /* A thread that has just left its CPU stands still anyway. */
    if (wakeup->events->kind == EVENT_SWITCH_STACKS)
        return;
    int64_t now = monotonic_ns();
    if (is_waiting_futile(runtimes))
        wakeup->unpinned_until = now + UNPINNED_TIME;
    bool is_unpinned = !wakeup->is_on || !wakeup->was_signalled || now < wakeup->unpinned_until;
    move_to(wakeup, is_unpinned ? -1 : next_cpu(wakeup, runtimes, now));
    for (size_t i = 0; i < runtimes->urgency.count; i++)
        runtimes->urgency.items[i].is_awaited =
            runtimes->tracker->rings->all.items[i].cpu == wakeup->cpu;
}
