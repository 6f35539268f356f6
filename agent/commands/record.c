#include "agent/commands/record.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/time.h>

#include "agent/supervisor/supervisor.h"
#include "compat/clock.h"
#include "compat/log.h"
#include "compat/random.h"
#include "export/report/formats.h"

#define TICK (250 * NS_PER_MS)
/* A process that was running before us must still be there when we come to its first sample. */
#define DRAIN_INTERVAL (100 * NS_PER_MS)
#define CHECK_INTERVAL (500 * NS_PER_MS)
#define NAMING_TIME (60 * NS_PER_SECOND)
#define NAMING_TIME_WHEN_STOPPED (5 * NS_PER_SECOND)
#define COMMAND_GRACE (5 * NS_PER_SECOND)
#define FETCHER_GRACE (10 * NS_PER_SECOND)

struct recording {
    struct supervisor *supervisor;
    int64_t deadline;
    bool is_watched, has_announced; /* on a terminal */
    bool has_ended_command;         /* because the time was up */
};

static void on_deadline(int number)
{
    (void)number;
    static const char message[] = "oldflame: gave up at the deadline; check for a file system that "
                                  "hangs, or raise --deadline\n";
    ssize_t ignored = write(STDERR_FILENO, message, sizeof message - 1);
    (void)ignored;
    _exit(STATUS_FAILED);
}

/* Every wait has its own limit. This is for a system call that never returns. */
static void set_deadline(struct recording *recording, int64_t from_now)
{
    recording->deadline = monotonic_ns() + from_now;
    signal(SIGALRM, on_deadline);
    alarm((unsigned)(from_now / NS_PER_SECOND) + 2);
}

static int64_t within_deadline(const struct recording *recording, int64_t from_now)
{
    return MIN(recording->deadline, monotonic_ns() + from_now);
}

static void show_progress(struct recording *recording, const struct capture_request *request,
                          struct capture_status status)
{
    char length[32] = "";
    if (request->length)
        snprintf(length, sizeof length, " of %g", (double)request->length / NS_PER_SECOND);
    /* A command's own output would be garbled by a line that keeps changing. */
    if (!request->command)
        fprintf(stderr, "\r\033[KRecording: %.1f%s s, %" PRIu64 " samples (Ctrl-C ends it early)\r",
                (double)(monotonic_ns() - status.began) / NS_PER_SECOND, length, status.samples);
    else if (!recording->has_announced)
        fprintf(stderr, "Recording (Ctrl-C ends it early)\n");
    recording->has_announced = true;
}

static int64_t on_step(const struct capture_request *request, struct capture_status status)
{
    struct recording *recording = request->context;
    if (recording->is_watched)
        show_progress(recording, request, status);
    if (!request->command) {
        /* No signal tells of the end of the processes of -p. */
        bool ticks = recording->is_watched || request->settings->capture.pids.count;
        return ticks ? monotonic_ns() + TICK : NEVER;
    }
    if (request->length || recording->deadline == NEVER)
        return NEVER;
    /* A command that runs into the deadline must leave time to write its profile. */
    int64_t end = recording->deadline - MIN((recording->deadline - status.began) / 5, NAMING_TIME);
    return monotonic_ns() < end ? end : 0;
}

static int64_t symbolizer_deadline(const struct capture_request *request, bool is_stopping)
{
    struct recording *recording = request->context;
    if (recording->deadline == NEVER)
        set_deadline(recording, DEFAULT_DEADLINE);
    int64_t now = monotonic_ns();
    return now + MIN(is_stopping ? NAMING_TIME_WHEN_STOPPED : NAMING_TIME,
                     (recording->deadline - now) / 2);
}

static const char *choose_lock(const struct recording *recording,
                               const struct capture_request *request)
{
    if (request->command)
        return NULL;
    /* Two that add to the history would count the same time twice, whichever command each is. */
    if (request->keeps_history)
        return "run";
    /* A person's one-off capture to a file gets in nobody's way. */
    return recording->is_watched && !request->settings->shipping.backend_count ? NULL : "record";
}

static struct capture_request make_request(struct recording *recording, struct settings *settings)
{
    bool has_destination = settings->general.output || settings->shipping.backend_count;
    struct capture_request request = {
        .settings = settings,
        .command = settings->operands[0] ? settings->operands : NULL,
        .delay = (int64_t)random_below((uint64_t)settings->capture.random_delay),
        .length = settings->capture.duration,
        .output = settings->general.output,
        .keeps_history = !has_destination && settings->capture.keeps_history,
        .shows_summary = settings->general.is_verbose || recording->is_watched,
        .drain_interval = DRAIN_INTERVAL,
        .check_interval = CHECK_INTERVAL,
        .drains_promptly = true,
        .context = recording,
        .symbolizer_deadline = symbolizer_deadline,
        .on_step = on_step,
    };
    if (!has_destination && !request.keeps_history)
        request.output = "oldflame.pb.gz";
    request.lock_name = choose_lock(recording, &request);
    return request;
}

static void stop_command(struct recording *recording)
{
    struct request_outcome outcome = supervisor_outcome(recording->supervisor);
    /* A signal has reached it already. */
    if (outcome.command.pid && !outcome.command.has_ended && !outcome.stop_signal)
        recording->has_ended_command = kill(outcome.command.pid, SIGTERM) == 0;
}

static int await_command(struct recording *recording)
{
    supervisor_await_command(recording->supervisor, within_deadline(recording, COMMAND_GRACE));
    struct command command = supervisor_outcome(recording->supervisor).command;
    if (!command.has_ended) {
        log_warning("the command, process %d, is still running", command.pid);
        return STATUS_DONE;
    }
    int status = command_status(&command);
    return recording->has_ended_command && status == 128 + SIGTERM ? STATUS_DONE : status;
}

static bool capture(struct recording *recording, const struct capture_request *request,
                    struct error *error)
{
    if (!supervisor_serve(recording->supervisor, request, error))
        return false;
    stop_command(recording);
    return supervisor_await_windows(recording->supervisor, recording->deadline) ||
           FAIL(error, "the profile was not ready by the deadline; raise --deadline");
}

static void tell_where(const char *output)
{
    if (!output || strcmp(output, "-") == 0)
        return;
    if (is_page_name(output))
        fprintf(stderr, "\nWrote %s. Open it in a browser.\n", output);
    else
        fprintf(stderr, "\nWrote %s. For a flame graph: oldflame report -o flame.html %s\n", output,
                output);
}

static int deliver(struct recording *recording, const struct capture_request *request)
{
    struct supervisor *supervisor = recording->supervisor;
    bool has_failed = supervisor_outcome(supervisor).has_lost_window;
    if (!has_failed && recording->is_watched)
        tell_where(request->output);
    int own_status = request->command ? await_command(recording) : STATUS_DONE;
    int64_t shipping_time =
        supervisor_outcome(supervisor).stop_signal ? NAMING_TIME_WHEN_STOPPED : DEFAULT_DEADLINE;
    int status = supervisor_ship(supervisor, within_deadline(recording, shipping_time));
    supervisor_await_fetcher(supervisor, within_deadline(recording, FETCHER_GRACE));
    if (has_failed || status == STATUS_FAILED)
        return STATUS_FAILED;
    return own_status ? own_status : status;
}

int command_record(struct settings *settings)
{
    struct recording recording = {supervisor_create(), NEVER, isatty(STDERR_FILENO)};
    const struct capture_settings *timing = &settings->capture;
    if (timing->deadline || timing->duration)
        set_deadline(&recording, timing->deadline
                                     ? timing->deadline
                                     : timing->random_delay + timing->duration + DEFAULT_DEADLINE);
    struct capture_request request = make_request(&recording, settings);
    struct error error;
    int status = STATUS_FAILED;
    if (capture(&recording, &request, &error)) {
        status = deliver(&recording, &request);
    } else {
        log_warning("%s", error.text);
        int cause = supervisor_outcome(recording.supervisor).command.exec_errno;
        if (cause)
            status = cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }
    supervisor_destroy(recording.supervisor);
    return status;
}
