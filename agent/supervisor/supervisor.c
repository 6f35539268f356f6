#include "agent/supervisor/supervisor.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "agent/privilege/opener.h"
#include "agent/privilege/paths.h"
#include "agent/supervisor/lock.h"
#include "compat/channel.h"
#include "compat/clock.h"
#include "compat/log.h"

#define EXIT_WAIT (500 * NS_PER_MS)
/* More than a closer asks for, and too few to fill the channel of one that does not read. */
#define MAX_FOLDERS_GIVEN 64

static bool take_signals(struct supervisor *supervisor, struct error *error)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE};
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&taken, numbers[i]);
    /* Under nohup, a capture is to outlive its terminal. */
    struct sigaction on_hangup;
    sigaction(SIGHUP, NULL, &on_hangup);
    if (on_hangup.sa_handler == SIG_IGN && supervisor->site->settings->command == FOR_RECORD)
        sigdelset(&taken, SIGHUP);
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, there would be no status to wait for */
    sigprocmask(SIG_BLOCK, &taken, &supervisor->original_mask);
    supervisor->signal_fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    return supervisor->signal_fd >= 0 ||
           FAIL(error, "cannot receive signals: %s; check ulimit -n", strerror(errno));
}

bool supervisor_open(struct supervisor *supervisor, struct settings *settings, struct error *error)
{
    *supervisor =
        (struct supervisor){.proc_fd = -1, .signal_fd = -1, .lock_fd = -1, .next_dispatch = NEVER};
    supervisor->hangs = allocate_shared(sizeof *supervisor->hangs);
    supervisor->budget = budget_start(&settings->budget);
    supervisor->site = site_open(settings, error);
    return supervisor->site && lock_target(supervisor->site, &supervisor->lock_fd, error) &&
           (supervisor->proc_fd = open_proc(error)) >= 0 && take_signals(supervisor, error);
}

static void count_naming(struct health *health, const struct naming_tally *naming)
{
    static const char steps[] = "Files named from less than they hold, to stay within budget.";
    static const char cache[] = "Files looked up in the name cache.";
    health_count(health, "naming_steps", steps, "to", "symbols", naming->stepped_to_symbols);
    health_count(health, "naming_steps", steps, "to", "addresses", naming->stepped_to_addresses);
    health_count(health, "naming_cache", cache, "result", "hit", naming->cache_hits);
    health_count(health, "naming_cache", cache, "result", "miss", naming->cache_misses);
    health_count(health, "naming_cache", cache, "result", "damaged", naming->cache_damaged);
    health_count(health, "naming_crashes", "Times that a file crashed its namer.", NULL, NULL,
                 naming->crashes);
}

static void lose_window(struct supervisor *supervisor, struct closing *closing,
                        enum loss_reason reason)
{
    struct tally lost = {.excluded = closing->tally.excluded,
                         .surplus = closing->tally.surplus,
                         .throttles = closing->tally.throttles};
    memcpy(lost.lost, closing->tally.lost, sizeof lost.lost);
    lost.lost[reason] += closing->tally.kept;
    health_add_window(supervisor->site->health, &lost, NULL);
    supervisor->has_failed = true;
}

static void write_health(const struct supervisor *supervisor)
{
    health_write(supervisor->site->health, supervisor->capture ? supervisor->capture->sampler : 0);
}

static void finish_window(struct supervisor *supervisor, struct closing *closing,
                          const struct report *report)
{
    struct site *site = supervisor->site;
    struct error error;
    if (closing->output.path && !output_commit(&closing->output, report->output_errno, &error)) {
        log_warning("%s", error.text);
        closing->has_failed = true;
    }
    bool is_in_output = closing->output.path && !closing->has_failed;
    output_close(&closing->output);
    closing->is_stored = true;
    tally_add(&supervisor->stored, &report->tally);
    if (is_in_output || report->copies.stored)
        health_add_window(site->health, &report->tally, &report->health);
    else
        lose_window(supervisor, closing, LOSS_NOT_STORED);
    supervisor->has_failed |= closing->has_failed || report->copies.failed;
    site_reopen(site); /* for the shippers and the metrics */
    count_naming(site->health, &report->naming);
    write_health(supervisor);
}

void supervisor_end_closing(struct supervisor *supervisor, struct closing *closing)
{
    if (!closing->is_stored) {
        log_warning("a window was lost, because its worker died or ran out of time");
        lose_window(supervisor, closing, LOSS_WORKER_DIED);
        write_health(supervisor);
    }
    if (closing->opener > 0)
        kill(closing->opener, SIGKILL);
    output_close(&closing->output);
    close_fd(&closing->channel);
    *closing = supervisor->closings.items[--supervisor->closings.count];
}

/* Workers end as their channels close. Reaping them makes their CPU time count as ours. */
static void await_workers(struct supervisor *supervisor)
{
    /* These may go on for long, and would use up the wait. */
    bool has_stayers =
        supervisor->fetcher > 0 || (supervisor->command.pid && !supervisor->command.has_ended);
    int64_t deadline = monotonic_ns() + (has_stayers || supervisor->signal_fd < 0 ? 0 : EXIT_WAIT);
    struct signalfd_siginfo signal;
    for (pid_t child; (child = waitpid(-1, NULL, WNOHANG)) >= 0;)
        if (!child && !(channel_wait(supervisor->signal_fd, deadline) &&
                        read(supervisor->signal_fd, &signal, sizeof signal) > 0))
            return;
}

void supervisor_close(struct supervisor *supervisor)
{
    if (supervisor->capture)
        capture_close(supervisor->capture);
    while (supervisor->closings.count)
        supervisor_end_closing(supervisor, supervisor->closings.items);
    ARRAY_FREE(supervisor->closings);
    command_close(&supervisor->command);
    if (supervisor->site)
        site_close(supervisor->site);
    await_workers(supervisor);
    close_fd(&supervisor->signal_fd);
    close_fd(&supervisor->proc_fd);
    close_fd(&supervisor->lock_fd);
    munmap(supervisor->hangs, sizeof *supervisor->hangs);
}

/* `record` ships when all else is done. */
static void kick_shipping(struct supervisor *supervisor)
{
    if (supervisor->site->settings->command != FOR_RUN)
        return;
    dispatch_kick(supervisor->site->dispatch);
    supervisor->next_dispatch = 0;
}

/* A worker asks again only when its opener has died or hangs, so each has one at most. */
static void replace_opener(struct supervisor *supervisor, struct closing *closing, int channel)
{
    const struct site *site = supervisor->site;
    pid_t *opener = closing ? &closing->opener : &supervisor->capture->opener;
    struct opener_rights rights = {.proc_fd = supervisor->proc_fd,
                                   .debug_folders = &site->settings->naming.debug_folders,
                                   .user = site->state.user,
                                   .reads_memory = !closing};
    if (*opener > 0)
        kill(*opener, SIGKILL);
    *opener = opener_start(channel, &rights);
}

static void forget_opener(struct supervisor *supervisor, pid_t child)
{
    if (supervisor->capture && supervisor->capture->opener == child)
        supervisor->capture->opener = 0;
    ARRAY_EACH (closing, supervisor->closings)
        if (closing->opener == child)
            closing->opener = 0;
}

static bool give_folder(struct supervisor *supervisor, struct closing *closing,
                        struct report *request)
{
    if (++closing->folders_given > MAX_FOLDERS_GIVEN)
        return false;
    request->folder_name[sizeof request->folder_name - 1] = '\0';
    AUTO_CLOSE int fd = site_open_folder(supervisor->site, request->folder_name);
    return channel_send(closing->channel, "", 1, fd);
}

/* `closing` is NULL for the sampler's own channel. Returns false once the worker has closed it. */
static bool take_report(struct supervisor *supervisor, int channel, struct closing *closing)
{
    struct report report = {0};
    AUTO_CLOSE int attached = -1;
    if (channel_receive(channel, &report, sizeof report, &attached) <= 0)
        return false;
    if (report.kind == REPORT_WANTS_OPENER && attached >= 0) {
        replace_opener(supervisor, closing, attached);
    } else if (report.kind == REPORT_WANTS_DENSE_ON || report.kind == REPORT_WANTS_DENSE_OFF) {
        if (!closing && supervisor->capture->events.dense && supervisor->capture->events.is_on)
            events_switch(supervisor->capture->events.dense, report.kind == REPORT_WANTS_DENSE_ON);
    } else if (report.kind == REPORT_IDLE_CPU_THROTTLED) {
        if (!closing && supervisor->capture->events.is_on)
            events_unthrottle(&supervisor->capture->events, report.cpu);
    } else if (closing && report.kind == REPORT_WANTS_FOLDER) {
        return give_folder(supervisor, closing, &report);
    } else if (closing && report.kind == REPORT_CUT) {
        supervisor->last_cut = GREATER(supervisor->last_cut, closing->number);
        closing->tally = report.tally;
    } else if (closing && report.kind == REPORT_STORED && !closing->is_stored) {
        finish_window(supervisor, closing, &report);
        kick_shipping(supervisor);
    }
    return true;
}

static void reap(struct supervisor *supervisor)
{
    int status;
    struct rusage usage;
    for (pid_t child; (child = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
        forget_opener(supervisor, child);
        if (child == supervisor->command.pid) {
            supervisor->command.has_ended = true;
            supervisor->command.wait_status = status;
            supervisor->command.cpu_ns = timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
        } else if (supervisor->capture && child == supervisor->capture->sampler) {
            capture_lose_sampler(supervisor, status);
        } else if (child == supervisor->fetcher) {
            supervisor->fetcher = 0;
        } else if (dispatch_reaped(supervisor->site->dispatch, child, status)) {
            supervisor->next_dispatch = 0;
            write_health(supervisor);
        }
    }
}

static void read_signals(struct supervisor *supervisor)
{
    struct signalfd_siginfo signal;
    while (read(supervisor->signal_fd, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD) {
            reap(supervisor);
        } else if (signal.ssi_signo == SIGHUP && supervisor->site->settings->command == FOR_RUN) {
            supervisor->wants_reload = true;
        } else if (signal.ssi_signo != SIGPIPE) {
            supervisor->stop_signal = (int)signal.ssi_signo;
            supervisor->stop_came_from_terminal = signal.ssi_code == SI_KERNEL;
        }
    }
}

void supervisor_step(struct supervisor *supervisor, int64_t deadline)
{
    enum {
        SIGNALS,
        SAMPLER,
        FIRST_CLOSING
    };
    struct capture *capture = supervisor->capture;
    int64_t next_tending = capture ? capture_tend(supervisor) : NEVER;
    if (monotonic_ns() >= supervisor->next_dispatch)
        supervisor->next_dispatch = dispatch_run(supervisor->site->dispatch);
    deadline = LESSER(LESSER(deadline, supervisor->next_dispatch), next_tending);

    size_t count = FIRST_CLOSING + supervisor->closings.count;
    AUTO_FREE struct pollfd *watched = allocate(count, sizeof *watched);
    watched[SIGNALS] = (struct pollfd){supervisor->signal_fd, POLLIN};
    watched[SAMPLER] = (struct pollfd){capture ? capture->channel : -1, POLLIN};
    for (size_t i = FIRST_CLOSING; i < count; i++)
        watched[i] = (struct pollfd){supervisor->closings.items[i - FIRST_CLOSING].channel, POLLIN};
    if (poll(watched, count, poll_timeout_until(deadline)) <= 0)
        return;

    /* From the end, since ending one moves the last into its place. */
    for (size_t i = count; i-- > FIRST_CLOSING;) {
        struct closing *closing = &supervisor->closings.items[i - FIRST_CLOSING];
        if (watched[i].revents && !take_report(supervisor, closing->channel, closing)) {
            supervisor_end_closing(supervisor, closing);
            if (supervisor->fetcher <= 0)
                supervisor->fetcher = naming_start_fetcher(supervisor->site->naming);
            kick_shipping(supervisor); /* for the symbols that followed the profile */
        }
    }
    if (capture && watched[SAMPLER].revents && !take_report(supervisor, capture->channel, NULL))
        close_fd(&capture->channel);
    if (watched[SIGNALS].revents)
        read_signals(supervisor);
}

bool supervisor_await_closings(struct supervisor *supervisor, int64_t deadline)
{
    while (supervisor->closings.count && monotonic_ns() < deadline)
        supervisor_step(supervisor, deadline);
    return supervisor->closings.count == 0;
}
