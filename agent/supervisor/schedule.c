#include "agent/supervisor/schedule.h"

#include "agent/capture/shortfalls.h"
#include "agent/supervisor/lock.h"
#include "compat/log.h"
#include "compat/random.h"

#define READER_WAIT NS_PER_SECOND
#define SHORTEST_WINDOW (100 * NS_PER_MS)
#define OLD_WORKERS_WAIT (20 * NS_PER_SECOND)

void schedule_ship_if_wanted(struct supervisor *supervisor)
{
    if (supervisor->request.ships_at_once)
        delivery_ship(&supervisor->delivery);
}

void schedule_release_reports(struct supervisor *supervisor)
{
    if (closings_are_stored(&supervisor->closings))
        control_release(&supervisor->control);
}

static void listen_if_locked(struct supervisor *supervisor)
{
    const struct destinations *destinations = supervisor->shared.destinations;
    if (!supervisor->request.repeats || supervisor->lock_fd < 0)
        return;
    AUTO_FREE char *name =
        lock_file_name(destinations, supervisor->request.lock_name, CONTROL_ENDING);
    control_listen(&supervisor->control, &destinations->state, name);
}

void schedule_close_capture(struct supervisor *supervisor)
{
    if (supervisor->capture)
        capture_close(supervisor->capture);
    supervisor->capture = NULL;
}

static struct capture *open_capture(struct supervisor *supervisor,
                                    const struct capture_settings *settings,
                                    const struct pacing *pacing, struct error *error)
{
    return pacing_open_capture(pacing, &supervisor->shared, settings, supervisor->command.pid,
                               supervisor->has_captured, error);
}

static void begin(struct supervisor *supervisor, struct capture *capture)
{
    const struct capture_request *request = &supervisor->request;
    supervisor->capture = capture;
    supervisor->has_captured = true;
    shortfalls_tell(
        &(struct survey){&request->settings->capture, &capture->target, capture->events.items},
        &supervisor->shortfalls_told);
    capture_begin(capture, request, &supervisor->closings);
    int64_t length = capture->trigger ? request->settings->triggers.duration : request->length;
    supervisor->due = length ? capture->began + length : NEVER;
}

static void cut(struct supervisor *supervisor, enum cut how)
{
    const struct capture_request *request = &supervisor->request;
    if (supervisor->signals.stop_signal)
        supervisor->closings.reader_deadline = monotonic_ns() + READER_WAIT;
    /* Closing the window costs about as much again. */
    if (supervisor->capture && supervisor->capture->trigger)
        triggers_cool_down(&supervisor->triggers, 2 * pacing_cpu_of(supervisor->capture));
    if (supervisor->capture)
        capture_cut(supervisor->capture, how,
                    request->symbolizer_deadline(request, supervisor->signals.stop_signal));
    if (how == CUT_AND_STOP)
        schedule_close_capture(supervisor);
}

/* While the lock file was gone, another oldflame may have started on the same target. This one then
 * rests until that one ends, so that no time is counted twice. */
static bool keep_lock(struct supervisor *supervisor)
{
    struct destinations *destinations = supervisor->shared.destinations;
    struct error error;
    destinations_reopen(destinations);
    bool has_lock =
        lock_target(destinations, supervisor->request.lock_name, &supervisor->lock_fd, &error);
    listen_if_locked(supervisor);
    if (has_lock)
        return true;
    if (supervisor->capture)
        log_warning("resting for now: %s", error.text);
    cut(supervisor, CUT_AND_STOP);
    supervisor->due = monotonic_ns() + supervisor->request.length;
    return false;
}

static void end_window(struct supervisor *supervisor)
{
    const struct capture_request *request = &supervisor->request;
    bool must_reopen =
        supervisor->capture->trigger || pacing_review(&supervisor->pacing, supervisor->capture);
    cut(supervisor, must_reopen || request->every ? CUT_AND_STOP : CUT_AND_GO_ON);
    if (request->every) {
        supervisor->interval_start =
            MAX(supervisor->interval_start + request->every, monotonic_ns());
        supervisor->due = supervisor->interval_start +
                          (int64_t)random_below((uint64_t)(request->every - request->length));
    } else if (supervisor->capture) {
        /* After a long stop, windows that were missed are not made up. */
        int64_t next = supervisor->due + request->length;
        int64_t began = supervisor->capture->began;
        supervisor->due = next > began + request->length / 2 ? next : began + request->length;
    }
}

static void begin_again(struct supervisor *supervisor)
{
    const struct capture_request *request = &supervisor->request;
    struct error error;
    struct capture *capture =
        open_capture(supervisor, &request->settings->capture, &supervisor->pacing, &error);
    if (capture) {
        begin(supervisor, capture);
        return;
    }
    log_warning("%s", error.text);
    supervisor->interval_start = monotonic_ns();
    supervisor->due = supervisor->interval_start + MAX(request->every, request->length);
}

static struct capture *open_triggered(struct supervisor *supervisor,
                                      const struct trigger_rule *rule, struct error *error)
{
    const struct settings *settings = supervisor->request.settings;
    if (supervisor->pacing.budget.limit.frequency < settings->capture.frequency) {
        error_set(error, "oldflame is over its budget already; raise --max-cpu or --max-memory");
        return NULL;
    }
    struct pacing unhurried = {supervisor->pacing.budget};
    unhurried.budget.limit.frequency = INT64_MAX;
    struct capture_settings wanted = triggered_settings(settings, rule, true);
    struct capture *capture = open_capture(supervisor, &wanted, &unhurried, error);
    if (capture)
        return capture;
    log_note("a triggered capture goes without waiting time: %s", error->text);
    wanted = triggered_settings(settings, rule, false);
    return open_capture(supervisor, &wanted, &unhurried, error);
}

/* It takes the place of the usual windows, so that no time is counted twice. */
static void begin_triggered(struct supervisor *supervisor)
{
    struct triggers *triggers = &supervisor->triggers;
    const struct trigger_rule *rule = triggers->fired;
    struct error error;
    struct capture *capture = open_triggered(supervisor, rule, &error);
    if (!capture) {
        log_warning("no capture for '%s': %s", rule->text, error.text);
        triggers_cool_down(triggers, 0);
        return;
    }
    log_note("taking a fast capture, for '%s'", rule->text);
    agent_metrics_count(supervisor->shared.destinations->agent_metrics, "triggered_captures",
                        "Fast captures that a --trigger called for.", "rule", rule->text, 1);
    triggers->quiet_until = NEVER;
    cut(supervisor, CUT_AND_STOP);
    capture->trigger = rule->text;
    supervisor->pacing.read_at = 0;
    begin(supervisor, capture);
}

static void begin_first(struct supervisor *supervisor, struct capture *capture)
{
    begin(supervisor, capture);
    supervisor->interval_start = capture->began;
    triggers_watch(&supervisor->triggers);
    listen_if_locked(supervisor);
    if (supervisor->request.ships_at_once)
        outbox_warn_of_unknown_queues(supervisor->shared.destinations->storage.outbox);
    schedule_ship_if_wanted(supervisor);
}

static bool needs_same_events(const struct settings *a, const struct settings *b)
{
    return capture_samples_alike(&a->capture, &b->capture) &&
           a->budget.cpu_share == b->budget.cpu_share && a->budget.memory == b->budget.memory;
}

/* Everything that can fail comes before anything of the old request is given up. */
static bool reload(struct supervisor *supervisor, struct error *error)
{
    struct destinations *old = supervisor->shared.destinations;
    struct capture_request next;
    if (!supervisor->request.reload(&supervisor->request, &next, error))
        return false;
    struct destinations *destinations = destinations_open(&next, error);
    if (!destinations)
        return false;
    bool keeps_events = supervisor->capture && !supervisor->capture->trigger &&
                        needs_same_events(next.settings, old->settings);
    bool keeps_lock = supervisor->lock_fd >= 0 && shares_lock(destinations, old);
    struct pacing pacing =
        keeps_events ? supervisor->pacing : (struct pacing){budget_start(&next.settings->budget)};
    pacing.read_at = 0;
    AUTO_CLOSE int lock_fd = -1;
    struct capture *capture = keeps_events ? supervisor->capture : NULL;
    if ((!keeps_lock && !lock_target(destinations, next.lock_name, &lock_fd, error)) ||
        (!capture &&
         !(capture = open_capture(supervisor, &next.settings->capture, &pacing, error)))) {
        destinations_close(destinations);
        return false;
    }
    if (!keeps_lock) {
        close_fd(&supervisor->lock_fd);
        supervisor->lock_fd = take_fd(&lock_fd);
    }
    cut(supervisor, keeps_events ? CUT_AND_HAND_OVER : CUT_AND_STOP);
    /* The folders have one owner at a time, and the old workers must store their windows first. */
    if (destinations->state.user.uid != old->state.user.uid)
        supervisor_await_windows(supervisor, monotonic_ns() + OLD_WORKERS_WAIT);
    if (!keeps_lock)
        control_close(&supervisor->control, &old->state);
    supervisor->shared.destinations = destinations;
    supervisor->request = next;
    supervisor->pacing = pacing;
    settings_apply_log_level(next.settings);
    begin_first(supervisor, capture);
    destinations_close(old);
    destinations_reopen(destinations);
    return true;
}

static bool has_target_ended(const struct supervisor *supervisor)
{
    return supervisor->capture &&
           target_has_ended(&supervisor->capture->target, supervisor->shared.proc_fd);
}

/* Returns false if the request ends here. */
static bool wait_for_due(struct supervisor *supervisor)
{
    const struct capture_request *request = &supervisor->request;
    const struct capture *capture = supervisor->capture;
    int64_t until = NEVER;
    if (capture && request->on_step)
        until = request->on_step(
            request, (struct capture_status){capture->began, capture->progress->held.samples});
    if (!until || (!request->repeats && has_target_ended(supervisor)))
        return false;
    loop_step(&supervisor->shared.loop, MIN(until, supervisor->due));
    return true;
}

/* The next window ends when this one would have. A triggered capture is short, and stays whole. */
static void cut_for_report(struct supervisor *supervisor)
{
    const struct capture_request *request = &supervisor->request;
    struct capture *capture = supervisor->capture;
    control_take_requests(&supervisor->control);
    if (capture && !capture->trigger && request->keeps_history &&
        monotonic_ns() - capture->began > SHORTEST_WINDOW)
        capture_cut(capture, CUT_AND_GO_ON, request->symbolizer_deadline(request, false));
    schedule_release_reports(supervisor);
}

/* An output file or a view holds one window, which would then be only a part. */
static bool must_cut_early(const struct supervisor *supervisor)
{
    const struct capture_request *request = &supervisor->request;
    const struct capture *capture = supervisor->capture;
    return capture && capture->is_window_large && !capture->trigger && request->repeats &&
           !request->output && !request->viewer;
}

static void take_windows(struct supervisor *supervisor)
{
    struct signals *signals = &supervisor->signals;
    struct error error;
    while (!signals->stop_signal && !supervisor->command.has_ended) {
        if (signals->wants_reload) {
            signals->wants_reload = false;
            if (reload(supervisor, &error))
                log_note("reloaded the configuration");
            else
                log_warning("keeping the old configuration: %s", error.text);
        } else if (signals->user_signal) {
            triggers_take_signal(&supervisor->triggers, signals->user_signal);
            signals->user_signal = 0;
        } else if (supervisor->triggers.fired) {
            if (keep_lock(supervisor))
                begin_triggered(supervisor);
            supervisor->triggers.fired = NULL;
        } else if (supervisor->control.wants_cut &&
                   monotonic_ns() + SHORTEST_WINDOW < supervisor->due) {
            cut_for_report(supervisor);
        } else if (must_cut_early(supervisor)) {
            cut(supervisor, CUT_AND_GO_ON);
        } else if (supervisor->capture && supervisor->capture->wants_full_copy &&
                   monotonic_ns() < supervisor->due) {
            supervisor->due = monotonic_ns();
        } else if (monotonic_ns() < supervisor->due) {
            if (!wait_for_due(supervisor))
                return;
        } else if (!supervisor->request.repeats) {
            return;
        } else if (has_target_ended(supervisor)) {
            log_note("the processes of --pid have exited");
            return;
        } else if (keep_lock(supervisor)) {
            (supervisor->capture ? end_window : begin_again)(supervisor);
        }
    }
}

bool schedule_begin(struct supervisor *supervisor, struct error *error)
{
    struct capture *capture = open_capture(supervisor, &supervisor->request.settings->capture,
                                           &supervisor->pacing, error);
    if (capture)
        begin_first(supervisor, capture);
    return capture != NULL;
}

void schedule_follow(struct supervisor *supervisor)
{
    take_windows(supervisor);
    supervisor->closings.has_failed = false; /* earlier windows have had their warnings */
    cut(supervisor, CUT_AND_STOP);
}
