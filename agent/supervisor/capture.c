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
#define CUT_TIMEOUT (20 * NS_PER_SECOND)
/* How soon a CPU that comes online is sampled. `run` must hardly wake an idle host. */
#define RECORD_CPU_CHECK (500 * NS_PER_MS)
#define RUN_CPU_CHECK (10 * NS_PER_SECOND)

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
    capture->progress = mmap(NULL, sizeof *capture->progress, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (capture->progress == MAP_FAILED)
        out_of_memory();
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
        .progress = capture->progress,
        .shows_summary = settings->general.is_verbose ||
                         (settings->command == FOR_RECORD && isatty(STDERR_FILENO)),
        .channel = ends[1],
    };
    pid_t sampler = has_channel ? sampler_start(&job) : -1;
    if (sampler < 0)
        log_warning("cannot start the sampler: %s; check ulimit -u and -n", strerror(errno));
    close_fd(&ends[1]);
    capture->channel = ends[0];
    capture->sampler = GREATER(sampler, 0);
    capture->restart_at = sampler < 0 ? monotonic_ns() + RESTART_PAUSE : NEVER;
}

void capture_lose_sampler(struct supervisor *supervisor, int wait_status)
{
    struct capture *capture = supervisor->capture;
    struct tally tally = {.lost[LOSS_WORKER_DIED] = capture->progress->held};
    capture->progress->held = 0;
    health_add_window(supervisor->site->health, &tally, NULL);
    log_warning("the sampler ended (%s) and is started again; %" PRIu64 " samples were lost",
                WIFSIGNALED(wait_status) ? strsignal(WTERMSIG(wait_status)) : "it failed",
                tally.lost[LOSS_WORKER_DIED]);
    capture->sampler = 0;
    capture->restart_at = monotonic_ns() + RESTART_PAUSE;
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
    size_t known = capture->events.rings.count;
    events_follow_cpus(&capture->events, &capture->target);
    const struct cut_order order = {.only_adds_ring = true};
    /* A sampler that is started later finds them by itself. */
    for (; capture->sampler && known < capture->events.rings.count; known++)
        channel_send(capture->channel, &order, sizeof order, capture->events.rings.items[known].fd);
}

int64_t capture_tend(struct supervisor *supervisor)
{
    struct capture *capture = supervisor->capture;
    if (monotonic_ns() >= capture->restart_at)
        start_sampler(supervisor);
    if (monotonic_ns() >= capture->next_cpu_check) {
        follow_cpus(capture);
        plan_cpu_check(capture, supervisor->site->settings);
    }
    return LESSER(capture->restart_at, capture->next_cpu_check);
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
    /* A command's events come on by themselves, at its exec. */
    if (capture->target.kind != TARGET_COMMAND || capture->events.needs_filter)
        events_switch(&capture->events, true);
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
    struct closing closing = {.channel = ends[0]};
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

static bool has_uncut_window(const struct supervisor *supervisor)
{
    ARRAY_EACH (closing, supervisor->closings)
        if (!closing->is_cut)
            return true;
    return false;
}

void capture_cut(struct supervisor *supervisor, enum cut how, int64_t naming_deadline)
{
    struct capture *capture = supervisor->capture;
    if (how != CUT_AND_GO_ON)
        capture->next_cpu_check = NEVER;
    if (how == CUT_AND_STOP)
        events_switch(&capture->events, false);
    struct cut_order order = end_window(capture);
    order.naming_deadline = naming_deadline;
    order.is_last = how != CUT_AND_GO_ON;
    if (how == CUT_AND_STOP) {
        struct event_totals totals = events_read(&capture->events);
        order.ring_losses = totals.lost;
        if (supervisor->site->settings->command == FOR_RECORD)
            order.target_cpu_ns = totals.task_cpu_ns;
    }
    if (!capture->sampler)
        start_sampler(supervisor);
    pid_t sampler = capture->sampler;
    supervisor->has_failed |= !send_order(supervisor, &order);
    if (order.is_last)
        capture->sampler = 0; /* its end is no longer a surprise */
    int64_t deadline = monotonic_ns() + CUT_TIMEOUT;
    while (has_uncut_window(supervisor) && monotonic_ns() < deadline)
        supervisor_step(supervisor, deadline);
    if (has_uncut_window(supervisor) && sampler)
        kill(sampler, SIGKILL);
    if (how == CUT_AND_STOP) {
        capture_close(capture);
        supervisor->capture = NULL;
    }
}
