#include "agent/commands/report.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <sys/wait.h>

#include "agent/options/exit_status.h"
#include "agent/privilege/output.h"
#include "agent/privilege/worker.h"
#include "agent/report/reader.h"
#include "agent/report/source_files.h"
#include "agent/supervisor/control.h"
#include "compat/channel.h"
#include "compat/log.h"
#include "export/report/formats.h"

#define MAX_REPORT_SIZE (4096 * MIB)

static enum report_format format_for(const char *path)
{
    static const struct {
        const char *pattern;
        enum report_format format;
    } endings[] = {{"*.folded", FORMAT_FOLDED}, {"*.collapsed", FORMAT_FOLDED},
                   {"*.pb.gz", FORMAT_PPROF},   {"*.pprof", FORMAT_PPROF},
                   {"*.prof", FORMAT_PPROF},    {"*.speedscope.json", FORMAT_SPEEDSCOPE},
                   {"*.json", FORMAT_JSON},     {"*.jfr", FORMAT_JFR}};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (fnmatch(endings[i].pattern, path, FNM_CASEFOLD) == 0)
            return endings[i].format;
    return is_page_name(path) ? FORMAT_HTML : FORMAT_TOP;
}

static bool list_inputs(const struct settings *settings, struct inputs *inputs, struct error *error)
{
    const struct report_settings *report = &settings->report;
    const int64_t until = report->ranges[SIDE_MAIN].until;
    if (!settings->operands[0]) {
        AUTO_FREE char *state = state_path(settings->general.state_dir);
        control_have_windows_stored(state, until);
        if (!inputs_add_history(inputs, state, error))
            return false;
    }
    for (char *const *path = settings->operands; *path; path++) {
        control_have_windows_stored(*path, until);
        if (!inputs_add(inputs, *path, error))
            return false;
    }
    inputs->end[SIDE_MAIN] = inputs->files.count;
    inputs->first[SIDE_BASE] =
        report->base.count && !report->base_paths.count ? 0 : inputs->files.count;
    for (size_t i = 0; i < report->base_paths.count; i++)
        if (!inputs_add(inputs, report->base_paths.items[i], error))
            return false;
    inputs->end[SIDE_BASE] = inputs->files.count;
    return true;
}

static void serve_files(int channel, const struct reader_job *job)
{
    const struct inputs *inputs = job->inputs;
    struct file_request request = {0};
    while (channel_receive(channel, &request, sizeof request, NULL) > 0) {
        request.path[sizeof request.path - 1] = '\0';
        AUTO_CLOSE int fd = request.position < inputs->files.count
                                ? input_open(&inputs->files.items[request.position])
                            : job->settings->functions[RELATION_LINES]
                                ? source_open_for_worker(request.path)
                                : -1;
        int cause = fd < 0 ? errno : 0;
        channel_send(channel, &cause, sizeof cause, fd);
    }
}

static int read_profiles(void *job)
{
    return (int)reader_run(job);
}

/* The report comes back through a pipe, so that the worker holds neither our stdout nor a file. */
static enum reader_result run_reader(struct reader_job *job, const struct worker_user *user,
                                     struct buffer *report)
{
    int channel[2];
    int results[2];
    pid_t reader = -1;
    if (channel_create(channel) && pipe(results) == 0) {
        job->channel = channel[1];
        job->output = results[1];
        const int fds[] = {job->channel, job->output, job->inputs->history_fd};
        reader = worker_start(&(struct worker_job){"oldflame-report", WORKER_PARSER, user, fds,
                                                   COUNT_OF(fds), .run = read_profiles},
                              job);
    }
    if (reader < 0) {
        log_warning("cannot start a worker: %s; raise this user's limits", strerror(errno));
        return READER_FAILED;
    }
    close(channel[1]);
    close(results[1]);
    serve_files(channel[0], job);
    close(channel[0]);
    if (!read_all(results[0], MAX_REPORT_SIZE, report))
        kill(reader, SIGKILL);
    close(results[0]);
    int status = worker_wait(reader);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    log_warning("the worker that read the profiles died (%s); select fewer with --since or --where",
                strsignal(WTERMSIG(status)));
    return READER_FAILED;
}

static bool check_format(const struct reader_job *job, struct error *error)
{
    const enum report_format format = job->format;
    const struct top_options table = report_table_options(job->settings, "", job->terminal);
    if (job->terminal.width &&
        (format == FORMAT_HTML || format == FORMAT_PPROF || format == FORMAT_JFR))
        return FAIL(error, "that format is not for a terminal; name a file with -o");
    if (job->settings->base.count && (format == FORMAT_JFR || format == FORMAT_SPEEDSCOPE))
        return FAIL(error, "a timeline cannot hold a comparison; leave out --base");
    return !top_shows_functions(&table) || format == FORMAT_TOP || format == FORMAT_JSON ||
           FAIL(error, "--callers, --callees and --lines make a table or JSON; for this format, "
                       "use --focus");
}

static int make_report(const struct settings *settings, struct inputs *inputs)
{
    const char *path = settings->general.output ? settings->general.output : "-";
    bool is_stdout = strcmp(path, "-") == 0;
    struct reader_job job = {&settings->report, inputs, settings->report.format};
    job.format = job.format == FORMAT_AUTO ? format_for(path) : job.format;
    if (is_stdout)
        job.terminal = terminal_at(STDOUT_FILENO);
    struct error error;
    if (!check_format(&job, &error)) {
        log_warning("%s", error.text);
        return STATUS_USAGE;
    }
    struct worker_user user;
    AUTO_BUFFER struct buffer report = {0};
    if ((is_stdout || output_check(path, &error)) && list_inputs(settings, inputs, &error) &&
        worker_user_find(settings->general.user, &user, &error)) {
        /* Where it is ignored, as some daemons leave it, a child's status is lost. */
        signal(SIGCHLD, SIG_DFL);
        enum reader_result result = run_reader(&job, &user, &report);
        if (result != READER_DONE && result != READER_SKIPPED_SOME)
            return STATUS_FAILED;
        if (output_write(path, &report, &error)) {
            if (!is_stdout)
                log_note("wrote %s", path);
            return result == READER_DONE ? STATUS_DONE : STATUS_FAILED;
        }
    }
    log_warning("%s", error.text);
    return STATUS_FAILED;
}

int command_report(struct settings *settings)
{
    struct inputs inputs = NO_INPUTS;
    int status = make_report(settings, &inputs);
    inputs_free(&inputs);
    settings_destroy(settings);
    return status;
}
