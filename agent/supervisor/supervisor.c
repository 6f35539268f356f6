#include "agent/supervisor/supervisor.h"

#include <sys/mman.h>

#include "agent/capture/heap_library.h"
#include "agent/privilege/paths.h"
#include "agent/supervisor/lock.h"
#include "agent/supervisor/schedule.h"

#define EXIT_WAIT (500 * NS_PER_MS)

static void write_metrics(void *context)
{
    const struct supervisor *supervisor = context;
    agent_metrics_write(supervisor->shared.destinations->agent_metrics,
                        supervisor->capture ? supervisor->capture->sampler : 0);
}

static void on_window_counted(void *supervisor)
{
    write_metrics(supervisor);
    schedule_ship_if_wanted(supervisor);
    schedule_release_reports(supervisor);
}

static void describe(void *context, struct agent_status *status)
{
    const struct supervisor *supervisor = context;
    upkeep_describe(&supervisor->shared, supervisor->capture, &supervisor->closings.stored, status);
}

static void on_closer_ended(void *context)
{
    struct supervisor *supervisor = context;
    delivery_fetch(&supervisor->delivery);
    schedule_ship_if_wanted(supervisor); /* for the symbols that followed the profile */
    schedule_release_reports(supervisor);
    upkeep_summarize(&supervisor->shared, &supervisor->last_day);
}

static void on_child_exit(void *context, const struct child_exit *child)
{
    struct command *command = context;
    if (child->pid == command->pid && !command->has_ended) {
        command->has_ended = true;
        command->wait_status = child->wait_status;
    }
}

struct supervisor *supervisor_create(void)
{
    struct supervisor *supervisor = NEW(struct supervisor);
    struct shared *shared = &supervisor->shared;
    *supervisor = (struct supervisor){
        .shared = {.proc_fd = -1,
                   .started_at = monotonic_ns(),
                   .hangs = allocate_shared(sizeof *shared->hangs)},
        .signals.fd = -1,
        .closings = {shared, .reader_deadline = NEVER, .context = supervisor, on_window_counted,
                     on_closer_ended},
        .delivery = {shared, .context = supervisor, write_metrics},
        .triggers = {shared, .channel = -1},
        .control = {&shared->loop, describe, supervisor, -1},
        .lock_fd = -1,
    };
    delivery_listen(&supervisor->delivery);
    loop_watch_children(&shared->loop, on_child_exit, &supervisor->command);
    return supervisor;
}

void supervisor_destroy(struct supervisor *supervisor)
{
    struct shared *shared = &supervisor->shared;
    schedule_close_capture(supervisor);
    triggers_stop(&supervisor->triggers);
    closings_free(&supervisor->closings);
    command_close(&supervisor->command);
    control_close(&supervisor->control, shared->destinations ? &shared->destinations->state : NULL);
    if (shared->destinations)
        destinations_close(shared->destinations);
    /* Workers end as their channels close, and reaping them makes their CPU time count as ours.
     * These two may go on for long, and would use up the wait. */
    bool has_stayers = supervisor->delivery.fetcher > 0 ||
                       (supervisor->command.pid && !supervisor->command.has_ended);
    signals_close(&supervisor->signals, monotonic_ns() + (has_stayers ? 0 : EXIT_WAIT));
    close_fd(&shared->proc_fd);
    close_fd(&supervisor->lock_fd);
    munmap(shared->hangs, sizeof *shared->hangs);
    loop_free(&shared->loop);
    free(supervisor);
}

static bool fork_command(struct supervisor *supervisor, struct error *error)
{
    const struct capture_request *request = &supervisor->request;
    bool writes_stdout = request->output && strcmp(request->output, "-") == 0;
    bool wants_heap = event_list_has(&request->settings->capture.events, EVENT_HEAP);
    AUTO_FREE char *preload = wants_heap ? find_heap_library(error) : NULL;
    if ((wants_heap && !preload) ||
        !command_fork(&supervisor->command, request->command, &supervisor->signals.original_mask,
                      writes_stdout, preload, error))
        return false;
    signals_share(&supervisor->signals, &supervisor->command);
    return true;
}

static bool prepare(struct supervisor *supervisor, struct error *error)
{
    const struct capture_request *request = &supervisor->request;
    struct shared *shared = &supervisor->shared;
    supervisor->pacing.budget = budget_start(&request->settings->budget);
    shared->destinations = destinations_open(request, error);
    if (!shared->destinations ||
        !lock_target(shared->destinations, request->lock_name, &supervisor->lock_fd, error) ||
        (shared->proc_fd = open_proc(error)) < 0 ||
        !signals_take(&supervisor->signals, &shared->loop, request->reload != NULL, error))
        return false;
    int64_t start = monotonic_ns() + request->delay;
    while (monotonic_ns() < start && !supervisor->signals.stop_signal)
        loop_step(&shared->loop, start);
    if (supervisor->signals.stop_signal)
        return FAIL(error, "stopped before the capture began");
    return !request->command || fork_command(supervisor, error);
}

bool supervisor_serve(struct supervisor *supervisor, const struct capture_request *request,
                      struct error *error)
{
    assert(!supervisor->shared.destinations && (request->length || !request->repeats));
    supervisor->request = *request;
    supervisor->closings.viewer = request->viewer ? request->viewer : -1;
    if (!prepare(supervisor, error) || !schedule_begin(supervisor, error))
        return false;
    if (request->command && !command_release(&supervisor->command, request->command[0], error))
        return false;
    schedule_follow(supervisor);
    return true;
}

static bool step_until(struct supervisor *supervisor, int64_t deadline)
{
    if (monotonic_ns() >= deadline)
        return false;
    loop_step(&supervisor->shared.loop, deadline);
    return true;
}

bool supervisor_await_windows(struct supervisor *supervisor, int64_t deadline)
{
    while (supervisor->closings.open.count)
        if (!step_until(supervisor, deadline))
            return false;
    return true;
}

bool supervisor_await_command(struct supervisor *supervisor, int64_t deadline)
{
    while (!supervisor->command.has_ended)
        if (!step_until(supervisor, deadline))
            return false;
    return true;
}

bool supervisor_await_fetcher(struct supervisor *supervisor, int64_t deadline)
{
    while (supervisor->delivery.fetcher > 0 && !supervisor->signals.stop_signal)
        if (!step_until(supervisor, deadline))
            return false;
    return true;
}

enum exit_status supervisor_ship(struct supervisor *supervisor, int64_t deadline)
{
    return dispatch_finish(supervisor->shared.destinations->dispatch, deadline);
}

struct request_outcome supervisor_outcome(const struct supervisor *supervisor)
{
    return (struct request_outcome){supervisor->command, supervisor->signals.stop_signal,
                                    supervisor->closings.has_failed, supervisor->closings.stored};
}
