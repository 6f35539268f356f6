/* The life of a capture, as the supervisor leads it. */
#include "agent/supervisor/supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "agent/capture/shortfalls.h"
#include "agent/sampler/sampler.h"
#include "compat/channel.h"
#include "compat/clock.h"
#include "compat/log.h"

#define RESTART_PAUSE (250 * NS_PER_MS)
/* A sampler that takes longer than this to cut a window hangs on some file. */
#define CUT_TIMEOUT_SECONDS 20
/* How soon a CPU that comes online is sampled. `run` must hardly wake an idle host. */
#define RECORD_CPU_CHECK (500 * NS_PER_MS)
#define RUN_CPU_CHECK (10 * NS_PER_SECOND)
#define LEAST_RESTART_PAUSE (100 * NS_PER_MS)

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

struct capture *capture_open(const struct supervisor *supervisor, const struct site *site,
                             struct error *error)
{
    const struct capture_settings *settings = &site->settings->capture;
    raise_descriptor_limit();
    struct capture *capture = NEW(struct capture);
    capture->channel = -1;
    capture->restart_at = NEVER;
    capture->progress = allocate_shared(sizeof *capture->progress);
    struct budget budget =
        site == supervisor->site ? supervisor->budget : budget_start(&site->settings->budget);
    if (target_open(&capture->target, settings, supervisor->command.pid, supervisor->proc_fd,
                    supervisor->has_captured, error) &&
        events_open(&capture->events, settings, budget.limit, &capture->target, error))
        return capture;
    capture_close(capture);
    return NULL;
}

void capture_close(struct capture *capture)
{
    close_fd(&capture->channel);
    events_close(&capture->events);
    cpu_time_free(&capture->cpu_time);
    target_close(&capture->target);
    munmap(capture->progress, sizeof *capture->progress);
    free(capture);
}

static void start_sampler(struct supervisor *supervisor)
{
    struct capture *capture = supervisor->capture;
    const struct settings *settings = supervisor->site->settings;
    int ends[2] = {-1, -1};
    close_fd(&capture->channel);
    bool has_channel = channel_create(ends);
    struct sampler_job job = {
        .site = supervisor->site,
        .target = &capture->target,
        .events = &capture->events,
        .event_count = 1,
        .progress = capture->progress,
        .shows_summary = settings->general.is_verbose ||
                         (settings->command == FOR_RECORD && isatty(STDERR_FILENO)),
        .channel = ends[1],
        .hangs = supervisor->hangs,
    };
    pid_t sampler = has_channel ? sampler_start(&job) : -1;
    if (sampler < 0)
        log_warning("cannot start the sampler: %s; check ulimit -u and -n", strerror(errno));
    close_fd(&ends[1]);
    capture->channel = ends[0];
    capture->sampler = GREATER(sampler, 0);
    capture->restart_at = sampler < 0 ? monotonic_ns() + RESTART_PAUSE : NEVER;
}

static void write_off_sampler(struct supervisor *supervisor, const char *cause)
{
    struct capture *capture = supervisor->capture;
    struct progress *progress = capture->progress;
    struct tally tally = {.surplus = progress->held.surplus};
    memcpy(tally.lost, progress->held.losses, sizeof tally.lost);
    tally.lost[LOSS_WORKER_DIED] = progress->held.samples;
    memset(&progress->held, 0, sizeof progress->held);
    hangs_put_down(supervisor->hangs);
    health_add_window(supervisor->site->health, &tally, NULL);
    log_warning("the sampler ended (%s) and is started again; %" PRIu64 " samples were lost", cause,
                tally.lost[LOSS_WORKER_DIED]);
    capture->sampler = 0;
    capture->restart_at = monotonic_ns() + RESTART_PAUSE;
}

void capture_lose_sampler(struct supervisor *supervisor, int wait_status)
{
    write_off_sampler(supervisor,
                      WIFSIGNALED(wait_status) ? strsignal(WTERMSIG(wait_status)) : "it failed");
}

static void plan_cpu_check(struct capture *capture, const struct settings *settings)
{
    int64_t interval = settings->command == FOR_RUN
                           ? LESSER(RUN_CPU_CHECK, settings->capture.duration)
                           : RECORD_CPU_CHECK;
    capture->next_cpu_check = monotonic_ns() + interval;
}

static void follow_cpus(struct capture *capture)
{
    for (struct events *events = &capture->events; events; events = events->dense) {
        size_t known = events->rings.count;
        events_follow_cpus(events, &capture->target);
        /* A sampler that is started later finds them by itself. */
        for (; capture->sampler && known < events->rings.count; known++) {
            const struct event_ring *ring = &events->rings.items[known];
            const struct cut_order order = {.only_adds_ring = true,
                                            .ring = {0, event_is_dense(events->kind), ring->cpu}};
            channel_send(capture->channel, &order, sizeof order, ring->fd);
        }
    }
}

static void restart_timers(struct capture *capture)
{
    int64_t pause = events_restart_timers(&capture->events);
    capture->next_timer_restart =
        pause == NEVER ? NEVER : monotonic_ns() + GREATER(pause, LEAST_RESTART_PAUSE);
}

int64_t capture_tend(struct supervisor *supervisor)
{
    struct capture *capture = supervisor->capture;
    if (monotonic_ns() >= capture->restart_at)
        start_sampler(supervisor);
    if (monotonic_ns() >= capture->next_cpu_check) {
        follow_cpus(capture);
        cpu_time_update(&capture->cpu_time);
        plan_cpu_check(capture, supervisor->site->settings);
    }
    if (monotonic_ns() >= capture->next_timer_restart)
        restart_timers(capture);
    return LESSER(LESSER(capture->restart_at, capture->next_cpu_check),
                  capture->next_timer_restart);
}

void capture_begin(struct supervisor *supervisor, struct capture *capture)
{
    const struct settings *settings = supervisor->site->settings;
    supervisor->capture = capture;
    supervisor->has_captured = true;
    shortfalls_tell(&(struct survey){&settings->capture, &capture->target, &capture->events},
                    &supervisor->shortfalls_told);
    start_sampler(supervisor);
    plan_cpu_check(capture, settings);
    if (capture->began)
        return;
    capture->began = monotonic_ns();
    capture->began_unix = unix_ns();
    cpu_time_begin(&capture->cpu_time, &capture->target);
    /* Those on a command's threads count as on, and are switched on by its exec. */
    for (struct events *events = &capture->events; events; events = events->dense)
        if (!events->is_on)
            events_switch(events, true);
}

/* Durations come from the monotonic clock, and each window starts where the last one ended, unless
 * the wall clock has been stepped. */
static struct cut_order end_window(struct capture *capture)
{
    const int64_t tolerated_drift = 50 * NS_PER_MS;
    int64_t now = monotonic_ns();
    struct cut_order order = {.time_ns = capture->began_unix, .duration_ns = now - capture->began};
    capture->began = now;
    capture->began_unix += order.duration_ns;
    if (llabs(unix_ns() - capture->began_unix) > tolerated_drift)
        capture->began_unix = unix_ns();
    return order;
}

static bool send_order(struct supervisor *supervisor, struct cut_order *order)
{
    int ends[2];
    if (!channel_create(ends))
        return false;
    AUTO_CLOSE int workers_end = ends[1];
    struct closing closing = {.channel = ends[0], .number = supervisor->last_ordered};
    struct error error;
    if (supervisor->site->output) {
        order->has_output = output_begin(&closing.output, supervisor->site->output, &error) &&
                            channel_send(closing.channel, "", 1, closing.output.file.fd);
        closing.has_failed = !order->has_output;
    }
    if (closing.has_failed) {
        log_warning("%s", error.text);
        output_close(&closing.output);
    }
    ARRAY_PUSH(supervisor->closings, closing);
    return channel_send(supervisor->capture->channel, order, sizeof *order, workers_end);
}

/* The oldest of those that have at least this number, or NULL. */
static struct closing *find_closing(const struct supervisor *supervisor, uint64_t least)
{
    struct closing *found = NULL;
    ARRAY_EACH (closing, supervisor->closings)
        if (closing->number >= least && (!found || closing->number < found->number))
            found = closing;
    return found;
}

/* Second by second, so that time in which we were stopped along with the sampler hardly counts.
 * Returns the window if the sampler has neither cut it nor died. */
static struct closing *await_cut(struct supervisor *supervisor)
{
    int64_t next_second = 0;
    for (int seconds = 0; supervisor->last_cut < supervisor->last_ordered;) {
        struct closing *closing = find_closing(supervisor, supervisor->last_ordered);
        if (monotonic_ns() >= next_second) {
            next_second = monotonic_ns() + NS_PER_SECOND;
            seconds++;
        }
        if (!closing || seconds > CUT_TIMEOUT_SECONDS)
            return closing;
        supervisor_step(supervisor, next_second);
    }
    return NULL;
}

static bool have_window_cut(struct supervisor *supervisor, struct cut_order *order)
{
    struct capture *capture = supervisor->capture;
    if (!capture->sampler)
        start_sampler(supervisor);
    pid_t sampler = capture->sampler;
    supervisor->last_ordered++;
    supervisor->has_failed |= !send_order(supervisor, order);
    if (order->is_last)
        capture->sampler = 0; /* its end is no longer a surprise */
    /* A process that hangs in the kernel may outlast its killing, and keep its channel open. */
    struct closing *stuck = await_cut(supervisor);
    bool is_cut = supervisor->last_cut == supervisor->last_ordered;
    if (stuck && sampler && (order->is_last || capture->sampler == sampler)) {
        kill(sampler, SIGKILL);
        hangs_add(supervisor->hangs, supervisor->hangs->in_hand);
        write_off_sampler(supervisor, "it was stuck");
    } else if (!is_cut && order->is_last) {
        write_off_sampler(supervisor, "it failed");
    }
    if (stuck)
        supervisor_end_closing(supervisor, stuck);
    /* The sampler has killed the closers beyond this many. */
    if (supervisor->closings.count > MAX_CLOSERS + 1)
        supervisor_end_closing(supervisor, find_closing(supervisor, 0));
    return is_cut;
}

void capture_cut(struct supervisor *supervisor, enum cut how, int64_t naming_deadline)
{
    struct capture *capture = supervisor->capture;
    if (how != CUT_AND_GO_ON)
        capture->next_cpu_check = NEVER;
    if (how == CUT_AND_STOP)
        for (struct events *events = &capture->events; events; events = events->dense)
            events_switch(events, false);
    struct cut_order order = end_window(capture);
    order.naming_deadline = naming_deadline;
    order.is_last = how != CUT_AND_GO_ON;
    struct event_totals totals = {0};
    if (how == CUT_AND_STOP || capture->events.scope == SCOPE_THREADS)
        totals = events_read(&capture->events);
    if (how == CUT_AND_STOP)
        order.ring_losses = totals.lost;
    if (capture->events.kind == EVENT_PAGE_FAULTS)
        order.totals[0] = totals.count;
    if (capture->events.kind == EVENT_CPU) {
        /* Each of these lacks something, and none has too much. */
        cpu_time_update(&capture->cpu_time);
        int64_t accounted = GREATER(capture->cpu_time.total_ns, supervisor->command.cpu_ns);
        order.totals[0] = GREATER(totals.count, (uint64_t)accounted);
    }
    /* What a dead sampler left in the rings is about to go with them. */
    if (!have_window_cut(supervisor, &order) && how == CUT_AND_STOP)
        have_window_cut(supervisor, &order);
    if (how == CUT_AND_STOP) {
        capture_close(capture);
        supervisor->capture = NULL;
    }
}
