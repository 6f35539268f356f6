#include "agent/sampler/wakeup.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "compat/clock.h"

/* Events may take up this part of the limit on descriptors. */
#define DESCRIPTOR_SHARE 4
#define SHORTEST_PAUSE (2 * NS_PER_MS)

static bool has_stacks(const struct events *events)
{
    return events->attr.sample_type & PERF_SAMPLE_STACK_USER && events->kind != EVENT_OFF_CPU &&
           events->kind != EVENT_HEAP;
}

bool wakeup_serves(const struct events *events)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    /* On whole CPUs, a reader's own going to sleep would wake it. */
    return has_stacks(events) &&
           (events->scope == SCOPE_THREADS
                ? events->task_events.count <= limit.rlim_cur / DESCRIPTOR_SHARE
                : events->kind != EVENT_SWITCH_STACKS);
}

void wakeup_init(struct wakeup *wakeup, const struct event_set *set)
{
    *wakeup = (struct wakeup){.started_at = monotonic_ns(), .period = set->items[0].period_ns};
    EVENTS_EACH (events, set) {
        if (!wakeup_serves(events)) {
            wakeup->has_silent_events |= has_stacks(events);
        } else if (events->scope == SCOPE_THREADS) {
            ARRAY_EACH (event, events->task_events)
                ARRAY_PUSH(wakeup->events, (struct waking_event){event->fd, event->cpu});
        } else {
            ARRAY_EACH (ring, events->rings)
                ARRAY_PUSH(wakeup->events, (struct waking_event){ring_writer(ring), ring->cpu});
        }
    }
    /* An earlier sampler may have left them on. */
    wakeup->is_on = wakeup->events.count && fcntl(wakeup->events.items[0].fd, F_GETFL) & O_ASYNC;
    wakeup_switch(wakeup, NULL, false);
}

static void switch_event(struct waking_event event, struct readers *readers, bool is_on)
{
    struct f_owner_ex owner = {F_OWNER_TID, is_on ? readers_thread_for(readers, event.cpu) : 0};
    bool has_owner = owner.pid && fcntl(event.fd, F_SETOWN_EX, &owner) == 0;
    fcntl(event.fd, F_SETFL, has_owner ? O_ASYNC : 0);
}

void wakeup_add(struct wakeup *wakeup, struct readers *readers, struct waking_event event)
{
    ARRAY_PUSH(wakeup->events, event);
    switch_event(event, readers, wakeup->is_on);
}

void wakeup_close(struct wakeup *wakeup)
{
    ARRAY_EACH (event, wakeup->events)
        close(event->fd);
    ARRAY_FREE(wakeup->events);
}

void wakeup_switch(struct wakeup *wakeup, struct readers *readers, bool is_on)
{
    if (is_on == wakeup->is_on)
        return;
    wakeup->is_on = is_on;
    ARRAY_EACH (event, wakeup->events)
        switch_event(*event, readers, is_on);
}

int64_t wakeup_longest_sleep(const struct wakeup *wakeup)
{
    /* A capture's first drains come early, to find out soon whether any process needs wake-ups. */
    if (!wakeup->is_on)
        return MAX((monotonic_ns() - wakeup->started_at) / 2, SHORTEST_PAUSE);
    if (wakeup->has_silent_events)
        return SHORTEST_PAUSE;
    /* On RHEL 6, the events that threads and children inherit send no signal. */
    return wakeup->was_signalled ? NEVER : MAX(wakeup->period / 4, SHORTEST_PAUSE);
}
