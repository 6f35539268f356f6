/* What is done with events once they are open. */
#include "agent/capture/events.h"
#include "agent/capture/sizing.h"
#include "compat/clock.h"
#include "compat/random.h"

/* A restart drops half a period on average, and so a thousandth of the samples. */
#define PERIODS_BETWEEN_RESTARTS 512
/* CPUs that wait to be switched on lose their samples, and those that wait for a restart do not. */
#define SHORT_STAGGER (NS_PER_MS / 5)
#define LONG_STAGGER (10 * NS_PER_MS)

static size_t count_sampling(const struct events *events)
{
    return events->scope == SCOPE_THREADS ? events->task_events.count : events->rings.count;
}

static int sampling_fd(const struct events *events, size_t position)
{
    return events->scope == SCOPE_THREADS ? events->task_events.items[position].fd
                                          : ring_writer(&events->rings.items[position]);
}

/* Readers take turns, so the CPUs' timers must not all fire together. */
static void stagger(const struct events *events, size_t position, int64_t most)
{
    if (position && events->kind == EVENT_CPU && events->scope != SCOPE_THREADS)
        usleep((useconds_t)(MIN(events->period_ns / (int64_t)events->rings.count, most) / 1000));
}

static void switch_event(int fd, bool is_on)
{
    ioctl(fd, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void events_switch(struct events *events, bool is_on)
{
    ARRAY_EACH (fd, events->side_band_fds)
        switch_event(*fd, is_on);
    for (size_t i = 0; i < count_sampling(events); i++) {
        /* Where SP is stale, a turn includes a call of the opener. */
        if (is_on && !events->is_on)
            stagger(events, i, events->quirks.has_stale_sp ? LONG_STAGGER : SHORT_STAGGER);
        switch_event(sampling_fd(events, i), is_on);
    }
    events->is_on = is_on;
}

void events_pause(const struct events *events, bool is_paused)
{
    for (size_t i = 0; events->is_on && i < count_sampling(events); i++)
        switch_event(sampling_fd(events, i), !is_paused);
}

struct event_totals event_read(int fd)
{
    struct event_totals totals = {0};
    return read(fd, &totals, sizeof totals) > 0 ? totals : (struct event_totals){0};
}

struct event_totals events_read(const struct events *events)
{
    struct event_totals totals = {.lost = events->past_losses};
    for (size_t i = 0; i < count_sampling(events); i++) {
        struct event_totals reading = event_read(sampling_fd(events, i));
        if (events->scope == SCOPE_THREADS)
            totals.count += reading.count;
        totals.lost += reading.lost;
    }
    return totals;
}

int64_t events_time_to_fill(const struct events *events)
{
    size_t samples = events->ring_size / sample_size(events->attr.sample_stack_user);
    return (int64_t)samples * events->period_ns;
}

int64_t events_restart_timers(const struct events *events)
{
    if (!events->can_restart_timers || events->scope == SCOPE_THREADS)
        return NEVER;
    for (size_t i = 0; i < events->rings.count; i++) {
        stagger(events, i, LONG_STAGGER);
        ioctl(sampling_fd(events, i), PERF_EVENT_IOC_PERIOD, &events->attr.sample_period);
    }
    int64_t mean = PERIODS_BETWEEN_RESTARTS * events->period_ns;
    return mean / 2 + (int64_t)random_below((uint64_t)mean);
}

/* The kernel ends a throttle when it schedules an event in (event_sched_in). */
void events_unthrottle(const struct events *events, int cpu)
{
    ARRAY_EACH (ring, events->rings) {
        if (ring->cpu == cpu && events->scope == SCOPE_CPU) {
            ioctl(ring_writer(ring), PERF_EVENT_IOC_DISABLE, 0);
            ioctl(ring_writer(ring), PERF_EVENT_IOC_ENABLE, 0);
        }
    }
}
