/* Has each sample wake its CPU's reader, for as long as that is needed.
 *
 * A ring's watermark is fixed when it is opened. But an event that is switched to O_ASYNC sends a
 * signal with every sample, and can be switched back. */
#pragma once

#include "agent/capture/event_set.h"
#include "agent/sampler/readers.h"

struct waking_event {
    int fd, cpu;
};

struct wakeup {
    ARRAY(struct waking_event) events; /* the sampler must keep these open */
    int64_t started_at, period;
    bool has_silent_events; /* that have stacks, but may not wake anyone */
    bool is_on;
    bool was_signalled; /* for the readers to set */
};

void wakeup_init(struct wakeup *wakeup, const struct event_set *set);
/* Whether samples of these events wake the readers, while that is on. */
bool wakeup_serves(const struct events *events);
/* Takes over the descriptor of an event that was opened later. */
void wakeup_add(struct wakeup *wakeup, struct readers *readers, struct waking_event event);
/* Whoever holds an event can map its ring, so no child may keep them. */
void wakeup_close(struct wakeup *wakeup);

void wakeup_switch(struct wakeup *wakeup, struct readers *readers, bool is_on);
/* How long the sampler's main thread may sleep. */
int64_t wakeup_longest_sleep(const struct wakeup *wakeup);
