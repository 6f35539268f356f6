#include "agent/runtimes/prompt.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "agent/runtimes/runtime.h"
#include "compat/clock.h"

/* Events may take up this part of the limit on descriptors. */
#define DESCRIPTOR_SHARE 4
#define SHORTEST_SLICE 100000

void prompt_init(struct prompt *prompt, const struct events *events)
{
    *prompt = (struct prompt){.fd = -1, .period = (int64_t)events->attr.sample_period};
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (events->task_fds.count == 0) {
        ARRAY_EACH (ring, events->rings)
            ARRAY_PUSH(prompt->event_fds, ring->fd);
    } else if (events->task_fds.count <= limit.rlim_cur / DESCRIPTOR_SHARE) {
        ARRAY_EACH (fd, events->task_fds)
            ARRAY_PUSH(prompt->event_fds, *fd);
    }
}

void prompt_listen(struct prompt *prompt)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGIO);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prompt->fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    /* An earlier sampler may have left them on. */
    prompt->is_on = prompt->event_fds.count && fcntl(prompt->event_fds.items[0], F_GETFL) & O_ASYNC;
    prompt_follow(prompt, NEVER);
}

void prompt_close(struct prompt *prompt)
{
    ARRAY_EACH (fd, prompt->event_fds)
        close(*fd);
    ARRAY_FREE(prompt->event_fds);
}

void prompt_acknowledge(struct prompt *prompt)
{
    struct signalfd_siginfo signal;
    prompt->has_rung |= read(prompt->fd, &signal, sizeof signal) > 0;
}

/* Since Linux 6.12 a task that asks for short turns gets the CPU sooner when it wakes, though no
 * more of it. Earlier kernels favour any task that has slept, and ignore or refuse this. */
static void ask_for_slice(uint64_t slice)
{
#ifdef SYS_sched_setattr
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attr;
    if (syscall(SYS_sched_getattr, 0, &attr, sizeof attr, 0) == 0 && attr.policy == 0) {
        attr.runtime = slice;
        syscall(SYS_sched_setattr, 0, &attr, 0);
    }
#else
    (void)slice;
#endif
}

int64_t prompt_follow(struct prompt *prompt, int64_t max_delay)
{
    bool is_wanted = max_delay == DELAY_NONE;
    if (is_wanted != prompt->is_on) {
        prompt->is_on = is_wanted;
        ARRAY_EACH (fd, prompt->event_fds) {
            fcntl(*fd, F_SETOWN, getpid());
            fcntl(*fd, F_SETFL, is_wanted ? O_ASYNC : 0);
        }
        ask_for_slice(is_wanted ? SHORTEST_SLICE : 0);
    }
    /* Before Linux 4.2, the events that threads and children inherit send no signal. */
    return !is_wanted         ? max_delay
           : prompt->has_rung ? NEVER
                              : GREATER(prompt->period / 4, NS_PER_MS);
}
