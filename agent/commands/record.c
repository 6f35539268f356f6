#include "agent/commands/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/time.h>

#include "agent/supervisor/supervisor.h"
#include "compat/clock.h"
#include "compat/log.h"
#include "compat/random.h"
#include "export/report/formats.h"

#define TICK (250 * NS_PER_MS)
#define NAMING_TIME (60 * NS_PER_SECOND)
#define NAMING_TIME_WHEN_STOPPED (5 * NS_PER_SECOND)
#define COMMAND_GRACE (5 * NS_PER_SECOND)
#define FETCHER_GRACE (10 * NS_PER_SECOND)

struct recording {
    struct supervisor supervisor;
    int64_t deadline;
    bool has_ended_command; /* because the time was up */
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
    return LESSER(recording->deadline, monotonic_ns() + from_now);
}

static void show_progress(const struct supervisor *supervisor, int64_t duration)
{
    const struct capture *capture = supervisor->capture;
    char length[32] = "";
    if (duration)
        snprintf(length, sizeof length, " of %g", (double)duration / NS_PER_SECOND);
    fprintf(stderr, "\r\033[KRecording: %.1f%s s, %" PRIu64 " samples (Ctrl-C ends it early)\r",
            (double)(monotonic_ns() - capture->began) / NS_PER_SECOND, length,
            capture->progress->held.samples);
}

static void wait_for_end(struct recording *recording)
{
    struct supervisor *supervisor = &recording->supervisor;
    const struct capture *capture = supervisor->capture;
    int64_t duration = supervisor->site->settings->capture.duration;
    /* A command that runs into the deadline must leave time to write its profile. */
    int64_t end =
        duration ? capture->began + duration
        : recording->deadline == NEVER
            ? NEVER
            : recording->deadline - LESSER((recording->deadline - capture->began) / 5, NAMING_TIME);
    bool is_watched = isatty(STDERR_FILENO);
    /* A command's own output would be garbled by a line that keeps changing. */
    if (is_watched && supervisor->command.pid)
        fprintf(stderr, "Recording (Ctrl-C ends it early)\n");
    is_watched &= !supervisor->command.pid;
    bool ticks = is_watched || capture->target.kind == TARGET_PROCESSES;
    while (monotonic_ns() < end && !supervisor->stop_signal && !supervisor->command.has_ended &&
           !target_has_ended(&capture->target, supervisor->proc_fd)) {
        if (is_watched)
            show_progress(supervisor, duration);
        supervisor_step(supervisor, ticks ? LESSER(end, monotonic_ns() + TICK) : end);
    }
}

static void stop_command(struct recording *recording)
{
    const struct supervisor *supervisor = &recording->supervisor;
    /* A terminal has signalled the command itself. */
    if (!supervisor->command.pid || supervisor->command.has_ended ||
        supervisor->stop_came_from_terminal)
        return;
    kill(supervisor->command.pid, supervisor->stop_signal ? supervisor->stop_signal : SIGTERM);
    recording->has_ended_command = !supervisor->stop_signal;
}

static int await_command(struct recording *recording)
{
    struct supervisor *supervisor = &recording->supervisor;
    const struct command *command = &supervisor->command;
    int64_t deadline = within_deadline(recording, COMMAND_GRACE);
    while (!command->has_ended && monotonic_ns() < deadline)
        supervisor_step(supervisor, deadline);
    if (!command->has_ended) {
        log_warning("the command, process %d, is still running", command->pid);
        return STATUS_DONE;
    }
    int status = command_status(command);
    return recording->has_ended_command && status == 128 + SIGTERM ? STATUS_DONE : status;
}

static bool capture(struct recording *recording, struct error *error)
{
    struct supervisor *supervisor = &recording->supervisor;
    const struct settings *settings = supervisor->site->settings;
    bool writes_stdout = supervisor->site->output && strcmp(supervisor->site->output, "-") == 0;
    if (settings->operands[0] && !command_fork(&supervisor->command, settings->operands,
                                               &supervisor->original_mask, writes_stdout, error))
        return false;
    struct capture *opened = capture_open(supervisor, supervisor->site, error);
    if (!opened)
        return false;
    capture_begin(supervisor, opened);
    if (settings->operands[0] &&
        !command_release(&supervisor->command, settings->operands[0], error))
        return false;
    wait_for_end(recording);
    if (recording->deadline == NEVER)
        set_deadline(recording, DEFAULT_DEADLINE);
    int64_t naming_time = supervisor->stop_signal ? NAMING_TIME_WHEN_STOPPED : NAMING_TIME;
    naming_time = LESSER(naming_time, (recording->deadline - monotonic_ns()) / 2);
    capture_cut(supervisor, CUT_AND_STOP, monotonic_ns() + naming_time);
    stop_command(recording);
    return supervisor_await_closings(supervisor, recording->deadline) ||
           FAIL(error, "the profile was not ready by the deadline; raise --deadline");
}

static void tell_where(const struct site *site)
{
    if (!site->output || strcmp(site->output, "-") == 0 || !isatty(STDERR_FILENO))
        return;
    if (is_page_name(site->output))
        fprintf(stderr, "\nWrote %s. Open it in a browser.\n", site->output);
    else
        fprintf(stderr, "\nWrote %s. For a flame graph: oldflame report -o flame.html %s\n",
                site->output, site->output);
}

static int deliver(struct recording *recording)
{
    struct supervisor *supervisor = &recording->supervisor;
    if (!supervisor->has_failed)
        tell_where(supervisor->site);
    int own_status = supervisor->command.pid ? await_command(recording) : STATUS_DONE;
    int64_t shipping_time = supervisor->stop_signal ? NAMING_TIME_WHEN_STOPPED : DEFAULT_DEADLINE;
    int status =
        dispatch_finish(supervisor->site->dispatch, within_deadline(recording, shipping_time));
    int64_t deadline = within_deadline(recording, FETCHER_GRACE);
    while (supervisor->fetcher > 0 && !supervisor->stop_signal && monotonic_ns() < deadline)
        supervisor_step(supervisor, deadline);
    if (supervisor->has_failed || status == STATUS_FAILED)
        return STATUS_FAILED;
    return own_status ? own_status : status;
}

/* Returns false if a signal came first. */
static bool wait_at_random(struct supervisor *supervisor)
{
    uint64_t most = (uint64_t)supervisor->site->settings->capture.random_delay;
    int64_t start = monotonic_ns() + (int64_t)random_below(most);
    while (monotonic_ns() < start && !supervisor->stop_signal)
        supervisor_step(supervisor, start);
    return !supervisor->stop_signal;
}

int command_record(struct settings *settings)
{
    struct recording recording = {.deadline = NEVER};
    const struct capture_settings *timing = &settings->capture;
    if (timing->deadline || timing->duration)
        set_deadline(&recording, timing->deadline
                                     ? timing->deadline
                                     : timing->random_delay + timing->duration + DEFAULT_DEADLINE);
    struct error error = {"stopped before the capture began"};
    int status = STATUS_FAILED;
    if (supervisor_open(&recording.supervisor, settings, &error) &&
        wait_at_random(&recording.supervisor) && capture(&recording, &error))
        status = deliver(&recording);
    else
        log_warning("%s", error.text);
    supervisor_close(&recording.supervisor);
    return status;
}
