#include "agent/supervisor/capture.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "agent/privilege/priority.h"
#include "agent/sampler/sampler.h"
#include "compat/channel.h"
#include "compat/clock.h"
#include "compat/log.h"
#include "compat/uevent.h"

#define SAMPLER_RESTART_PAUSE (250 * NS_PER_MS)
#define LEAST_TIMER_RESTART_PAUSE (100 * NS_PER_MS)
/* A sampler that takes longer than this to cut a window hangs on some file. */
#define CUT_TIMEOUT_SECONDS 20

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

struct capture *capture_open(struct shared *shared, const struct capture_settings *settings,
                             struct pace limit, pid_t command, bool is_again, struct error *error)
{
    raise_descriptor_limit();
    struct capture *capture = NEW(struct capture);
    *capture = (struct capture){.shared = shared, .channel = -1, .uevent_fd = -1};
    capture->progress = allocate_shared(sizeof *capture->progress);
    if (target_open(&capture->target, settings, command, shared->proc_fd, is_again, error) &&
        event_set_open(&capture->events, settings, limit, &capture->target, error))
        return capture;
    capture_close(capture);
    return NULL;
}

void capture_close(struct capture *capture)
{
    loop_forget(&capture->shared->loop, capture);
    close_fd(&capture->channel);
    close_fd(&capture->uevent_fd);
    event_set_close(&capture->events);
    cpu_time_free(&capture->cpu_time);
    target_close(&capture->target);
    munmap(capture->progress, sizeof *capture->progress);
    free(capture);
}

static void pause_events(struct capture *capture, const struct events *events, bool is_paused)
{
    struct pause *pause = &capture->progress->pauses[events - capture->events.items];
    if (is_paused)
        __atomic_store_n(&pause->began_at, monotonic_ns(), __ATOMIC_RELEASE);
    events_pause(events, is_paused);
    if (!is_paused)
        __atomic_store_n(&pause->ended_at, monotonic_ns(), __ATOMIC_RELEASE);
}

static void on_message(void *context)
{
    struct capture *capture = context;
    struct sampler_message message = {0};
    AUTO_CLOSE int attached = -1;
    ssize_t size = channel_receive(capture->channel, &message, sizeof message, &attached);
    struct events *events = &capture->events.items[message.event % capture->events.count];
    if (size <= 0) {
        loop_watch(&capture->shared->loop, -1, on_message, capture);
        close_fd(&capture->channel);
    } else if (message.kind == SAMPLER_WANTS_OPENER && attached >= 0) {
        replace_opener(capture->shared, &capture->opener, attached, true);
        if (capture->has_readers)
            priority_raise_opener(capture->opener);
    } else if (message.kind == SAMPLER_WANTS_PRIORITY) {
        /* Readers wait for its answers with the lock held, so a crowd must not starve it. */
        capture->has_readers = true;
        priority_raise_opener(capture->opener);
        priority_raise(capture->sampler, message.tid);
    } else if (message.kind == SAMPLER_NAMES_EARLY && attached >= 0) {
        closings_serve_early(capture->closings, take_fd(&attached));
    } else if (message.kind == SAMPLER_WANTS_CUT) {
        capture->is_window_large = true;
    } else if (message.kind == SAMPLER_WANTS_FULL_COPY) {
        capture->wants_full_copy = true;
    } else if (message.kind == SAMPLER_FOUND_IDLE_CPU_THROTTLED && events->is_on) {
        events_unthrottle(events, message.cpu);
    } else if (message.kind == SAMPLER_WANTS_PAUSE || message.kind == SAMPLER_WANTS_PAUSE_ENDED) {
        pause_events(capture, events, message.kind == SAMPLER_WANTS_PAUSE);
    } else if (message.kind == SAMPLER_WANTS_DENSE_ON || message.kind == SAMPLER_WANTS_DENSE_OFF) {
        if (events->dense && events->is_on)
            events_switch(events->dense, message.kind == SAMPLER_WANTS_DENSE_ON);
    }
}

static void start_sampler(void *context)
{
    struct capture *capture = context;
    struct shared *shared = capture->shared;
    int ends[2] = {-1, -1};
    close_fd(&capture->channel);
    bool has_channel = channel_create(ends);
    struct sampler_job job = {
        .settings = shared->destinations->settings,
        .storage = &shared->destinations->storage,
        .user = shared->destinations->state.user,
        .target = &capture->target,
        .events = &capture->events,
        .progress = capture->progress,
        .hangs = shared->hangs,
        .channel = ends[1],
        .started_at = monotonic_ns(),
        .drain_interval = capture->request->drain_interval,
        .shortened_copy = capture->shortened_copy,
        .drains_promptly = capture->request->drains_promptly,
        .shows_summary = capture->request->shows_summary,
        .has_one_window = !capture->request->repeats,
        .trigger = capture->trigger,
    };
    pid_t sampler = has_channel ? sampler_start(&job) : -1;
    if (sampler < 0)
        log_warning("cannot start the sampler: %s; check ulimit -u and -n", strerror(errno));
    close_fd(&ends[1]);
    capture->channel = ends[0];
    capture->sampler = MAX(sampler, 0);
    loop_watch(&shared->loop, capture->channel, on_message, capture);
    loop_set_timer(&shared->loop, sampler < 0 ? monotonic_ns() + SAMPLER_RESTART_PAUSE : NEVER,
                   start_sampler, capture);
}

static void write_off_sampler(struct capture *capture, const char *cause)
{
    struct shared *shared = capture->shared;
    struct progress *progress = capture->progress;
    struct tally tally = {.surplus = progress->held.surplus};
    memcpy(tally.lost, progress->held.losses, sizeof tally.lost);
    tally.lost[LOSS_WORKER_DIED] = progress->held.samples;
    memset(&progress->held, 0, sizeof progress->held);
    hangs_put_down(shared->hangs);
    agent_metrics_add_window(shared->destinations->agent_metrics, &tally, NULL);
    log_warning("the sampler ended (%s) and is started again; %" PRIu64 " samples were lost", cause,
                tally.lost[LOSS_WORKER_DIED]);
    capture->sampler = 0;
    loop_set_timer(&shared->loop, monotonic_ns() + SAMPLER_RESTART_PAUSE, start_sampler, capture);
}

static void on_child_exit(void *context, const struct child_exit *child)
{
    struct capture *capture = context;
    int status = child->wait_status;
    if (child->pid == capture->opener)
        capture->opener = 0;
    else if (child->pid == capture->sampler)
        write_off_sampler(capture, WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it failed");
    else if (capture->target.kind == TARGET_COMMAND && child->pid == capture->target.pids.items[0])
        cpu_time_end_command(&capture->cpu_time, &child->usage);
}

static void follow_cpus(struct capture *capture)
{
    EVENTS_EACH (events, &capture->events) {
        size_t known = events->rings.count;
        ARRAY_EACH (ring, events->rings)
            ring->has_new_writer = false;
        events_follow_cpus(events, &capture->target);
        /* A sampler that is started later finds them by itself. */
        for (size_t i = 0; capture->sampler && i < events->rings.count; i++) {
            const struct event_ring *ring = &events->rings.items[i];
            struct sampler_order order = {ORDER_ADD_RING,
                                          .ring = {(uint8_t)events_event, events->kind, ring->cpu}};
            if (i >= known)
                channel_send(capture->channel, &order, sizeof order, ring->fd);
            order.kind = ORDER_ADD_WRITER;
            if (ring->has_new_writer)
                channel_send(capture->channel, &order, sizeof order, ring_writer(ring));
        }
    }
}

static void check_cpus_and_target(void *context)
{
    struct capture *capture = context;
    follow_cpus(capture);
    cpu_time_update(&capture->cpu_time);
    loop_set_timer(&capture->shared->loop, monotonic_ns() + capture->request->check_interval,
                   check_cpus_and_target, capture);
}

/* A container may get no uevents, and is left to the timer. */
static void on_uevent(void *context)
{
    struct capture *capture = context;
    if (uevent_tells_of_new_cpu(capture->uevent_fd) && capture->events.items[0].is_on)
        follow_cpus(capture);
}

static void restart_timers(void *context)
{
    struct capture *capture = context;
    int64_t pause = events_restart_timers(capture->events.items);
    if (pause != NEVER)
        loop_set_timer(&capture->shared->loop,
                       monotonic_ns() + MAX(pause, LEAST_TIMER_RESTART_PAUSE), restart_timers,
                       capture);
}

void capture_begin(struct capture *capture, const struct capture_request *request,
                   struct closings *closings)
{
    struct loop *loop = &capture->shared->loop;
    capture->request = request;
    capture->closings = closings;
    start_sampler(capture);
    loop_set_timer(loop, monotonic_ns() + request->check_interval, check_cpus_and_target, capture);
    if (capture->began)
        return;
    loop_watch_children(loop, on_child_exit, capture);
    capture->uevent_fd = uevent_open();
    loop_watch(loop, capture->uevent_fd, on_uevent, capture);
    cpu_time_begin(&capture->cpu_time, &capture->target, capture->events.items);
    capture->began = monotonic_ns();
    capture->began_unix = unix_ns();
    __atomic_store_n(&capture->progress->began_at, capture->began, __ATOMIC_RELEASE);
    /* Those on a command's threads count as on, and are switched on by its exec. */
    EVENTS_EACH (events, &capture->events)
        if (!events->is_on)
            events_switch(events, true);
    __atomic_store_n(&capture->progress->is_sampling, true, __ATOMIC_RELEASE);
    restart_timers(capture);
}

/* Durations come from the monotonic clock, and each window starts where the last one ended, unless
 * the wall clock has been stepped. */
static void begin_next_window(struct capture *capture, int64_t time)
{
    const int64_t tolerated_drift = 50 * NS_PER_MS;
    int64_t by_wall_clock = unix_ns() - (monotonic_ns() - time);
    capture->began_unix += time - capture->began;
    capture->began = time;
    if (llabs(by_wall_clock - capture->began_unix) > tolerated_drift)
        capture->began_unix = by_wall_clock;
}

static void read_totals(struct capture *capture, bool has_stopped, struct cut_order *order)
{
    for (size_t i = 0; i < capture->events.count; i++) {
        const struct events *events = &capture->events.items[i];
        if (has_stopped)
            order->ring_losses += events_read(events).lost;
        if (events->kind == EVENT_PAGE_FAULTS)
            order->totals[i] = events_read(events).count;
        if (events->kind == EVENT_CPU)
            order->totals[i] = (uint64_t)cpu_time_read(&capture->cpu_time, events);
    }
}

/* Second by second, so that time in which we were stopped along with the sampler hardly counts.
 * Returns whether the sampler has neither cut the window nor died. */
static bool is_sampler_stuck(const struct capture *capture)
{
    int64_t next_second = 0;
    for (int seconds = 0; closings_await_cut(capture->closings);) {
        if (monotonic_ns() >= next_second) {
            next_second = monotonic_ns() + NS_PER_SECOND;
            if (++seconds > CUT_TIMEOUT_SECONDS)
                return true;
        }
        loop_step(&capture->shared->loop, next_second);
    }
    return false;
}

static bool have_window_cut(struct capture *capture, struct cut_order cut)
{
    struct closings *closings = capture->closings;
    if (!capture->sampler)
        start_sampler(capture);
    pid_t sampler = capture->sampler;
    int channel = closings_begin(closings, &cut.has_output);
    const struct sampler_order order = {ORDER_CUT, .cut = cut};
    closings->has_failed |=
        channel < 0 || !channel_send(capture->channel, &order, sizeof order, channel);
    close_fd(&channel);
    if (cut.is_last)
        capture->sampler = 0; /* its end is no longer a surprise */
    /* A process that hangs in the kernel may outlast its killing, and keep its channel open. */
    bool is_stuck = is_sampler_stuck(capture);
    bool is_cut = closings->last_cut == closings->last_begun;
    if (is_stuck && sampler && (cut.is_last || capture->sampler == sampler)) {
        kill(sampler, SIGKILL);
        hangs_add(capture->shared->hangs, capture->shared->hangs->in_hand);
        write_off_sampler(capture, "it was stuck");
    } else if (!is_cut && cut.is_last) {
        write_off_sampler(capture, "it failed");
    }
    if (is_stuck)
        closings_give_up_newest(closings);
    /* The sampler has killed the closers beyond this many. */
    if (closings->open.count > MAX_CLOSERS + 1)
        closings_give_up_oldest(closings);
    return is_cut;
}

void capture_cut(struct capture *capture, enum cut how, int64_t symbolizer_deadline)
{
    if (how != CUT_AND_GO_ON)
        loop_set_timer(&capture->shared->loop, NEVER, check_cpus_and_target, capture);
    if (how == CUT_AND_STOP)
        EVENTS_EACH (events, &capture->events)
            events_switch(events, false);
    const int64_t ordered_at = monotonic_ns();
    struct cut_order order = {.began = capture->began,
                              .began_unix = capture->began_unix,
                              .stopped_at = how == CUT_AND_STOP ? ordered_at : 0,
                              .symbolizer_deadline = symbolizer_deadline,
                              .is_last = how != CUT_AND_GO_ON};
    read_totals(capture, how == CUT_AND_STOP, &order);
    /* What a dead sampler left in the rings is about to go with them. */
    if (!have_window_cut(capture, order) && how == CUT_AND_STOP)
        have_window_cut(capture, order);
    /* The sampler is not trusted with the schedule, and may have died before the cut. */
    const int64_t cut_at = capture->progress->cut_at, now = monotonic_ns();
    begin_next_window(capture, MIN(MAX(cut_at, ordered_at), now));
    capture->is_window_large = false;
}
