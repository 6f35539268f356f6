/* Wakes the sampler for each sample, for as long as a runtime needs that.
 *
 * A ring's watermark is fixed when it is opened. But an event that is switched to O_ASYNC sends a
 * signal with every sample, and can be switched back. */
#pragma once

#include <sched.h>

#include "agent/capture/events.h"
#include "agent/sampler/runtime_host.h"

struct prompt {
    number_list event_fds; /* the sampler must keep these open */
    int fd;                /* to poll */
    const struct events *events;
    cpu_set_t allowed;
    int cpu; /* where the sampler waits, or -1 for anywhere */
    int64_t started_at, roams_until;
    bool is_on, has_rung;
};

void prompt_init(struct prompt *prompt, const struct events *events);
/* Call once the sampler has dropped its other descriptors. */
void prompt_listen(struct prompt *prompt);
/* Whoever holds an event can map its ring, so no child may keep them. */
void prompt_close(struct prompt *prompt);

/* Call when `fd` is readable, before the drain. */
void prompt_acknowledge(struct prompt *prompt);
/* Takes runtime_host_max_delay, and returns how long the sampler may sleep. */
int64_t prompt_follow(struct prompt *prompt, int64_t max_delay);
/* Moves the sampler to the CPU whose sample is due next. */
void prompt_await(struct prompt *prompt, struct runtime_host *runtimes);
