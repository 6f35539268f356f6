/* The doctor's examination of running runtimes. It attaches to each just as a sampler would, and
 * so in a worker without privilege. */
#include <signal.h>

#include "agent/closer/module_files.h"
#include "agent/doctor/examinations.h"
#include "agent/privilege/opener.h"
#include "agent/privilege/paths.h"
#include "agent/sampler/runtime_host.h"
#include "agent/tracking/describe.h"
#include "agent/tracking/guard.h"
#include "compat/channel.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/text.h"

#define SURVEY_TIME (30 * NS_PER_SECOND)
#define CHECK "runtimes"

enum {
    MAX_KINDS = 64
};

/* Processes of which the same is to be said. */
struct sighting {
    pid_t first_pid;
    uint32_t count;
    char first_name[TASK_NAME_SIZE];
    char text[sizeof(struct error) + 64];
};

struct census {
    size_t count;
    struct sighting kinds[MAX_KINDS];
};

struct surveyor {
    struct tracker tracker;
    struct runtime_host runtimes;
    struct buffer lines;
    struct census census;
};

static void note(struct census *census, const struct process *process, const char *text)
{
    struct sighting *kind = census->kinds;
    while (kind < census->kinds + census->count && strcmp(kind->text, text) != 0)
        kind++;
    if (kind == census->kinds + MAX_KINDS || kind->count++)
        return;
    census->count++;
    kind->first_pid = process->pid;
    text_copy(kind->first_name, sizeof kind->first_name, process->name);
    text_copy(kind->text, sizeof kind->text, text);
}

static void describe_selected(void *argument)
{
    struct surveyor *surveyor = argument;
    runtime_host_describe(&surveyor->runtimes, &surveyor->lines);
}

static void visit(struct surveyor *surveyor, const struct describer *describer, pid_t pid)
{
    struct tracker *tracker = &surveyor->tracker;
    struct task *task = tasks_get(&tracker->tasks, pid, pid);
    if (!describe_task(describer, &tracker->tasks, task, tracker->now))
        return;
    tracker_select(tracker, task, 0);
    tracker_guard(tracker, describe_selected, surveyor);
    for (char *rest = surveyor->lines.data; rest && *rest;)
        note(&surveyor->census, task->process, strsep(&rest, "\n"));
    buffer_free(&surveyor->lines);
}

static bool no_other_opener(void *context, int channel)
{
    (void)context;
    (void)channel;
    return false;
}

struct survey_job {
    const struct settings *settings;
    const struct target *target;
    number_list pids;
    int opener_channel, report_channel;
};

static int survey(void *context)
{
    const struct survey_job *job = context;
    struct access access;
    access_init(&access, no_other_opener, NULL);
    access.channel = job->opener_channel;
    struct symbolizer *symbolizer =
        symbolizer_open(&(struct symbolizer_settings){0}, &(struct state){.fd = -1}, NULL);
    struct surveyor *surveyor = NEW(struct surveyor);
    struct rings no_rings = {0};
    tracker_init(&surveyor->tracker, &access, debug_files_of(symbolizer), &no_rings);
    runtime_host_init(&surveyor->runtimes, &surveyor->tracker, &(struct stillness){0});
    struct describer describer = {&access, &job->settings->labels,
                                  job->target->kind == TARGET_CGROUP ? job->target : NULL};
    ARRAY_EACH (pid, job->pids)
        visit(surveyor, &describer, *pid);
    channel_send(job->report_channel, &surveyor->census, sizeof surveyor->census, -1);
    return 0;
}

static void list_processes(const struct target *target, int proc_fd, number_list *pids)
{
    ARRAY_EACH (pid, target->pids)
        ARRAY_PUSH(*pids, *pid);
    if (!pids->count)
        proc_list_processes(proc_fd, pids);
}

static bool take_census(const struct settings *settings, const struct target *target,
                        const struct opener_rights *rights, struct census *census)
{
    int requests[2] = {-1, -1};
    int reports[2] = {-1, -1};
    bool has_channels = channel_create(requests) && channel_create(reports);
    pid_t opener = has_channels ? opener_start(requests[1], rights) : -1;
    struct survey_job job = {settings, target, .opener_channel = requests[0],
                             .report_channel = reports[1]};
    list_processes(target, rights->proc_fd, &job.pids);
    const int fds[] = {requests[0], reports[1]};
    const struct worker_job surveyor = {"oldflame-survey", WORKER_PARSER, &rights->user, fds,
                                        COUNT_OF(fds),     .run = survey};
    pid_t worker = opener > 0 ? worker_start(&surveyor, &job) : -1;
    ARRAY_FREE(job.pids);
    close_fd(&requests[0]);
    close_fd(&requests[1]);
    close_fd(&reports[1]);
    AUTO_CLOSE int channel = reports[0];
    AUTO_CLOSE int attached = -1;
    bool is_taken = worker > 0 && channel_wait(channel, monotonic_ns() + SURVEY_TIME) &&
                    channel_receive(channel, census, sizeof *census, &attached) == sizeof *census;
    worker_kill(worker);
    worker_kill(opener);
    return is_taken;
}

static void report(struct sighting *kind, finding_list *findings)
{
    kind->text[sizeof kind->text - 1] = kind->first_name[sizeof kind->first_name - 1] = '\0';
    text_make_printable(kind->text);
    text_make_printable(kind->first_name);
    AUTO_FREE char *others = format_string(" and %u more", kind->count - 1);
    findings_add(findings, CHECK, strstr(kind->text, NATIVE_ONLY) ? VERDICT_LIMITED : VERDICT_OK,
                 "process %d (%s)%s: %s", kind->first_pid, kind->first_name,
                 kind->count > 1 ? others : "", kind->text);
}

void examine_runtimes(const struct settings *settings, finding_list *findings)
{
    if (settings->capture.skips_runtimes) {
        findings_add(findings, CHECK, VERDICT_OK, "turned off by --no-runtimes");
        return;
    }
    struct error error;
    struct target target = {.cgroup.fd = -1};
    AUTO_CLOSE int proc_fd = open_proc(&error);
    AUTO_FREE struct census *census = NEW(struct census);
    struct opener_rights rights = {proc_fd, &settings->symbolizer.debug_folders,
                                   .reads_memory = true};
    /* Other examinations report these three failures. */
    if (proc_fd >= 0 && worker_user_find(settings->general.user, &rights.user, &error) &&
        target_open(&target, &settings->capture, 0, proc_fd, false, &error)) {
        if (!take_census(settings, &target, &rights, census))
            findings_add(findings, CHECK, VERDICT_LIMITED,
                         "the search for them died or hung; ask about one process with -p");
        else if (census->count == 0)
            findings_add(findings, CHECK, VERDICT_OK, "no language runtime was found");
    }
    for (size_t i = 0; i < MIN(census->count, MAX_KINDS); i++)
        report(&census->kinds[i], findings);
    target_close(&target);
}
