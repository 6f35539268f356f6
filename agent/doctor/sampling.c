/* Whether the configured target may be sampled, and whether samples come out right. */
#include <errno.h>
#include <inttypes.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/capture/event_set.h"
#include "agent/capture/shortfalls.h"
#include "agent/doctor/examinations.h"
#include "agent/privilege/capabilities.h"
#include "agent/privilege/paths.h"
#include "agent/privilege/sandbox.h"
#include "agent/supervisor/supervisor.h"

#define TRIAL_TIME (10 * NS_PER_SECOND)
#define LOOK_INTERVAL (20 * NS_PER_MS)

enum {
    TRIAL_FREQUENCY = 499,
    TRIAL_SAMPLES = 50,
    GOOD_PERCENT = 90,
};

static void describe_events(const struct survey *survey, finding_list *findings)
{
    const struct events *events = survey->events;
    findings_add(findings, "events", VERDICT_OK,
                 "open at %" PRId64 " Hz on %zu CPUs, each with a ring of %zu KiB",
                 events_frequency(events), events->rings.count, events->ring_size / KIB);
    struct error error;
    for (const struct shortfall *each = shortfalls; each < shortfalls + shortfall_count; each++) {
        if (!each->is_absent(survey, &error))
            findings_add(findings, each->name, VERDICT_LIMITED, "%s", error.text);
        else if (each->usual)
            findings_add(findings, each->name, VERDICT_OK, "%s", each->usual);
    }
    if (events->quirks.lost[1])
        findings_add(findings, "registers", VERDICT_OK,
                     "this kernel reports some registers wrongly, and unwinding does without them");
}

/* The events are opened and never switched on. */
void examine_target(const struct settings *settings, finding_list *findings)
{
    const struct capture_settings *capture = &settings->capture;
    struct target target = {.cgroup.fd = -1};
    struct event_set events = {0};
    struct error error;
    AUTO_CLOSE int proc_fd = open_proc(&error);
    if (proc_fd >= 0 && target_open(&target, capture, 0, proc_fd, false, &error) &&
        event_set_open(&events, capture, budget_start(&settings->budget).limit, &target, &error))
        describe_events(&(struct survey){capture, &target, events.items}, findings);
    else
        findings_add(findings, "events", VERDICT_FAILED, "%s", error.text);
    event_set_close(&events);
    target_close(&target);
}

/* Not a worker, which its own user could not profile. */
static pid_t start_spinning(void)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == parent)
        for (volatile int turn = 0; turn < 1000000; turn++)
            continue;
    _exit(STATUS_FAILED);
}

/* All of `record`, but to nowhere, and with nothing that could leave the child out. */
static struct settings *trial_settings(const struct settings *settings, pid_t child,
                                       struct error *error)
{
    struct settings *trial = settings_read_again(settings, error);
    if (!trial)
        return NULL;
    trial->capture = (struct capture_settings){.pids = {{child}, 1},
                                               .events = {{EVENT_CPU}, 1},
                                               .frequency = TRIAL_FREQUENCY,
                                               .ring_memory = settings->capture.ring_memory};
    trial->labels.included.count = trial->labels.excluded.count = 0;
    trial->symbolizer.mode = SYMBOLIZE_LOCAL;
    trial->symbolizer.upload_symbols = false;
    trial->symbolizer.debuginfod_urls.count = trial->shipping.backend_count = 0;
    trial->agent_metrics.metrics_file = NULL;
    return trial;
}

static int64_t on_step(const struct capture_request *request, struct capture_status status)
{
    (void)request;
    return status.samples < TRIAL_SAMPLES ? monotonic_ns() + LOOK_INTERVAL : 0;
}

/* The time allows the symbol table, and seldom all of DWARF. */
static int64_t symbolizer_deadline(const struct capture_request *request, bool is_stopping)
{
    (void)request;
    (void)is_stopping;
    return monotonic_ns() + NS_PER_SECOND;
}

static bool capture_briefly(struct supervisor *supervisor, struct settings *trial,
                            struct error *error)
{
    const struct capture_request request = {.settings = trial,
                                            .length = TRIAL_TIME,
                                            .output = "/dev/null",
                                            .shows_summary = trial->general.is_verbose,
                                            .drain_interval = LOOK_INTERVAL,
                                            .check_interval = TRIAL_TIME,
                                            .symbolizer_deadline = symbolizer_deadline,
                                            .on_step = on_step};
    if (!supervisor_serve(supervisor, &request, error))
        return false;
    if (!supervisor_await_windows(supervisor, monotonic_ns() + TRIAL_TIME) ||
        supervisor_outcome(supervisor).has_lost_window)
        return FAIL(error, "a worker died or hung; see the messages on stderr");
    return supervisor_outcome(supervisor).stored.kept ||
           FAIL(error, "the kernel takes the events but gives no samples, as some sandboxes do; "
                       "run on the host itself");
}

static bool run_trial(struct settings *trial, struct tally *tally, struct error *error)
{
    sigset_t mask;
    sigprocmask(SIG_SETMASK, NULL, &mask);
    struct supervisor *supervisor = supervisor_create();
    bool has_samples = capture_briefly(supervisor, trial, error);
    struct request_outcome outcome = supervisor_outcome(supervisor);
    *tally = outcome.stored;
    supervisor_destroy(supervisor);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    if (outcome.stop_signal)
        raise(outcome.stop_signal);
    return has_samples;
}

void examine_sampling(const struct settings *settings, finding_list *findings)
{
    struct error error = {"cannot start a process; check ulimit -u"};
    struct tally tally = {0};
    pid_t child = start_spinning();
    struct settings *trial = child > 0 ? trial_settings(settings, child, &error) : NULL;
    if (trial && run_trial(trial, &tally, &error)) {
        uint64_t percent = tally.whole * 100 / tally.kept;
        bool is_good = percent >= GOOD_PERCENT;
        findings_add(findings, "sampling", is_good ? VERDICT_OK : VERDICT_LIMITED,
                     "%" PRIu64 " samples of a child without frame pointers, %" PRIu64
                     "%% with whole stacks%s",
                     tally.kept, percent, is_good ? "" : "; doctor -v shows where they ended");
    } else {
        findings_add(findings, "sampling", VERDICT_FAILED, "%s", error.text);
    }
    if (child > 0 && waitpid(child, NULL, WNOHANG) == 0) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
}

void examine_workers(const struct settings *settings, finding_list *findings)
{
    struct worker_user user;
    struct error error;
    if (!worker_user_find(settings->general.user, &user, &error))
        findings_add(findings, "workers", VERDICT_FAILED, "%s", error.text);
    else if (user.uid == 0)
        findings_add(
            findings, "workers", VERDICT_LIMITED,
            "they run as root, though without capabilities; name another user with --user");
    else if (user.uid != geteuid() && !has_capability(CAP_KILL))
        findings_add(findings, "workers", VERDICT_LIMITED,
                     "one that hangs cannot be ended; grant CAP_KILL");
    else if (!sandbox_is_available())
        findings_add(findings, "workers", VERDICT_LIMITED,
                     "they run as uid %u, but this kernel has no seccomp filters; a firewall rule "
                     "for that user can keep them to the backends",
                     user.uid);
    else
        findings_add(findings, "workers", VERDICT_OK,
                     "they run as uid %u, without capabilities and under a seccomp filter",
                     user.uid);
}
