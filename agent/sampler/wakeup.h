/* Wakes the sampler for each sample, for as long as a runtime needs that.
 *
 * A ring's watermark is fixed when it is opened. But an event that is switched to O_ASYNC sends a
 * signal with every sample, and can be switched back. */
#pragma once

#include <sched.h>

#include "agent/capture/events.h"
#include "agent/sampler/runtime_host.h"

struct wakeup {
    number_list event_fds; /* the sampler must keep these open */
    int fd;                /* to poll */
    const struct events *events;
    cpu_set_t allowed;
    int cpu; /* where the sampler waits, or -1 for anywhere */
    int64_t started_at, unpinned_until;
    bool is_on, was_signalled;
};

void wakeup_init(struct wakeup *wakeup, const struct events *events);
/* Call once the sampler has dropped its other descriptors. */
void wakeup_listen(struct wakeup *wakeup);
/* Whoever holds an event can map its ring, so no child may keep them. */
void wakeup_close(struct wakeup *wakeup);

/* Call when `fd` is readable, before the drain. */
void wakeup_acknowledge(struct wakeup *wakeup);
/* Takes runtime_host_max_delay, and returns how long the sampler may sleep. */
int64_t wakeup_follow(struct wakeup *wakeup, int64_t max_delay);
/* Moves the sampler to the CPU whose sample is due next. */
void wakeup_await(struct wakeup *wakeup, struct runtime_host *runtimes);
