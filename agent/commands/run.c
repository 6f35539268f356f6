#include "agent/commands/run.h"

#include "agent/supervisor/lock.h"
#include "agent/supervisor/pacing.h"
#include "agent/supervisor/supervisor.h"
#include "compat/clock.h"
#include "compat/log.h"
#include "compat/random.h"

#define LEAST_NAMING_TIME (2 * NS_PER_SECOND)
/* Together well within the 90 s that systemd allows for stopping. */
#define LAST_WINDOW_TIME (20 * NS_PER_SECOND)
#define LAST_SHIPPING_TIME (5 * NS_PER_SECOND)

/* When the next thing is due: the open window's end, or the next one's start. */
struct schedule {
    int64_t due;
    int64_t interval_start; /* of --every */
};

static const struct capture_settings *timing_of(const struct supervisor *supervisor)
{
    return &supervisor->site->settings->capture;
}

static void cut(struct supervisor *supervisor, enum cut how)
{
    int64_t naming_time = supervisor->stop_signal ? 0 : timing_of(supervisor)->duration / 2;
    capture_cut(supervisor, how, monotonic_ns() + GREATER(naming_time, LEAST_NAMING_TIME));
}

static void plan_rest(const struct capture_settings *timing, struct schedule *schedule)
{
    schedule->interval_start = GREATER(schedule->interval_start + timing->every, monotonic_ns());
    schedule->due = schedule->interval_start +
                    (int64_t)random_below((uint64_t)(timing->every - timing->duration));
}

static void begin(struct supervisor *supervisor, struct capture *capture, struct schedule *schedule)
{
    capture_begin(supervisor, capture);
    schedule->due = capture->began + timing_of(supervisor)->duration;
}

/* While the lock file was gone, another oldflame may have started on the same target. This one then
 * rests until that one ends, so that no time is counted twice. */
static bool keep_lock(struct supervisor *supervisor)
{
    struct error error;
    site_reopen(supervisor->site);
    if (lock_target(supervisor->site, &supervisor->lock_fd, &error))
        return true;
    if (supervisor->capture) {
        log_warning("resting for now: %s", error.text);
        cut(supervisor, CUT_AND_STOP);
    }
    return false;
}

static void do_what_is_due(struct supervisor *supervisor, struct schedule *schedule)
{
    const struct capture_settings *timing = timing_of(supervisor);
    if (!keep_lock(supervisor)) {
        schedule->due = monotonic_ns() + timing->duration;
        return;
    }
    bool must_reopen = supervisor->capture && pacing_review(supervisor);
    if (must_reopen && !timing->every) {
        cut(supervisor, CUT_AND_STOP);
    } else if (supervisor->capture && !timing->every) {
        cut(supervisor, CUT_AND_GO_ON);
        /* After a long stop, windows that were missed are not made up. */
        int64_t next = schedule->due + timing->duration;
        int64_t began = supervisor->capture->began;
        schedule->due = next > began + timing->duration / 2 ? next : began + timing->duration;
        return;
    }
    if (supervisor->capture) {
        cut(supervisor, CUT_AND_STOP);
        plan_rest(timing, schedule);
        return;
    }
    struct error error;
    struct capture *capture = capture_open(supervisor, supervisor->site, &error);
    if (capture) {
        begin(supervisor, capture, schedule);
    } else {
        log_warning("%s", error.text);
        schedule->interval_start = monotonic_ns();
        schedule->due = schedule->interval_start + GREATER(timing->every, timing->duration);
    }
}

/* Everything that can fail comes before anything of the old settings is given up. */
static bool reload(struct supervisor *supervisor, struct schedule *schedule, struct error *error)
{
    struct site *old = supervisor->site;
    struct settings *settings = settings_read_again(old->settings, error);
    struct site *site = settings ? site_open(settings, error) : NULL;
    if (!site)
        return false;
    bool keeps_events = supervisor->capture &&
                        capture_samples_alike(&settings->capture, &old->settings->capture) &&
                        settings->budget.cpu_share == old->settings->budget.cpu_share &&
                        settings->budget.memory == old->settings->budget.memory;
    bool keeps_lock = supervisor->lock_fd >= 0 && shares_lock(site, old);
    AUTO_CLOSE int lock_fd = -1;
    struct capture *capture = keeps_events ? supervisor->capture : NULL;
    if ((!keeps_lock && !lock_target(site, &lock_fd, error)) ||
        (!capture && !(capture = capture_open(supervisor, site, error)))) {
        site_close(site);
        return false;
    }
    if (!keeps_lock) {
        close_fd(&supervisor->lock_fd);
        supervisor->lock_fd = take_fd(&lock_fd);
    }
    if (supervisor->capture)
        cut(supervisor, keeps_events ? CUT_AND_HAND_OVER : CUT_AND_STOP);
    /* The folders have one owner at a time, and the old workers must store their windows first. */
    if (site->state.user.uid != old->state.user.uid)
        supervisor_await_closings(supervisor, monotonic_ns() + LAST_WINDOW_TIME);
    supervisor->site = site;
    if (!keeps_events)
        supervisor->budget = budget_start(&settings->budget);
    supervisor->meter.read_at = 0;
    settings_apply_log_level(settings);
    begin(supervisor, capture, schedule);
    schedule->interval_start = capture->began;
    site_close(old);
    site_reopen(site);
    outbox_warn_of_unknown_queues(site->outbox);
    dispatch_kick(site->dispatch);
    supervisor->next_dispatch = 0;
    return true;
}

static void run(struct supervisor *supervisor, struct capture *first)
{
    struct schedule schedule = {.interval_start = monotonic_ns()};
    struct error error;
    begin(supervisor, first, &schedule);
    outbox_warn_of_unknown_queues(supervisor->site->outbox);
    dispatch_kick(supervisor->site->dispatch);
    supervisor->next_dispatch = 0;
    while (!supervisor->stop_signal) {
        if (supervisor->wants_reload) {
            supervisor->wants_reload = false;
            if (reload(supervisor, &schedule, &error))
                log_note("reloaded the configuration");
            else
                log_warning("keeping the old configuration: %s", error.text);
        } else if (monotonic_ns() < schedule.due) {
            supervisor_step(supervisor, schedule.due);
        } else if (supervisor->capture &&
                   target_has_ended(&supervisor->capture->target, supervisor->proc_fd)) {
            log_note("the processes of --pid have exited");
            return;
        } else {
            do_what_is_due(supervisor, &schedule);
        }
    }
}

int command_run(struct settings *settings)
{
    struct supervisor supervisor;
    struct error error;
    struct capture *first = NULL;
    if (supervisor_open(&supervisor, settings, &error))
        first = capture_open(&supervisor, supervisor.site, &error);
    if (first) {
        run(&supervisor, first);
        supervisor.has_failed = false; /* earlier windows have had their warnings */
        if (supervisor.capture)
            cut(&supervisor, CUT_AND_STOP);
        supervisor.has_failed |=
            !supervisor_await_closings(&supervisor, monotonic_ns() + LAST_WINDOW_TIME);
        /* What does not get through stays in the spool, which for a service is no failure. */
        dispatch_finish(supervisor.site->dispatch, monotonic_ns() + LAST_SHIPPING_TIME);
    } else {
        log_warning("%s", error.text);
    }
    bool has_failed = !first || supervisor.has_failed;
    supervisor_close(&supervisor);
    return has_failed ? STATUS_FAILED : STATUS_DONE;
}
