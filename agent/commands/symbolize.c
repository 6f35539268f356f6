#include "agent/commands/symbolize.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "agent/options/exit_status.h"
#include "agent/privilege/output.h"
#include "agent/symbolizer/fetcher.h"
#include "agent/symbolizer/offline.h"
#include "compat/channel.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/log.h"
#include "compat/text.h"
#include "export/formats/pprof.h"

/* A debug file is downloaded after the first, and the dwz file that it names after the second. */
#define MAX_ROUNDS 3

static void report_unnamed(struct profile *profile)
{
    AUTO_FREE size_t *counts = allocate(profile->mappings.count, sizeof *counts);
    size_t total = 0, worst = 0;
    ARRAY_EACH (location, profile->locations) {
        if (!offline_lacks_name(profile, location))
            continue;
        total++;
        if (++counts[location->mapping] > counts[worst])
            worst = location->mapping;
    }
    if (!total)
        return;
    const struct profile_mapping *mapping = &profile->mappings.items[worst];
    log_note("%zu of %zu addresses have no name, %zu of them in %s (build id %s); give its debug "
             "file with --debug-dir or --debuginfod",
             total, profile->locations.count, counts[worst],
             profile_text(profile, mapping->filename),
             mapping->build_id ? profile_text(profile, mapping->build_id) : "unknown");
}

static bool read_input(const char *path, struct buffer *bytes)
{
    bool is_read = strcmp(path, "-") == 0 ? read_all(STDIN_FILENO, PPROF_MAX_SIZE, bytes)
                                          : read_file(AT_FDCWD, path, PPROF_MAX_SIZE, bytes);
    if (!is_read)
        log_warning("cannot read %s: %s; name a profile that oldflame wrote", path,
                    strerror(errno));
    return is_read;
}

static bool write_output(const char *path, int result_fd)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct error error = {"the named profile is too large; split the input"};
    bool is_written =
        read_all(result_fd, PPROF_MAX_SIZE, &bytes) && output_write(path, &bytes, &error);
    if (!is_written)
        log_warning("%s", error.text);
    return is_written;
}

struct job {
    struct symbolizer *symbolizer;
    const char *input_name;
    struct buffer input;
    int result_fd;
};

struct round {
    const struct job *job;
    int channel;
    bool is_last;
};

static int name_profile(void *context)
{
    const struct round *round = context;
    const struct job *job = round->job;
    struct profile profile = {0};
    struct error error;
    if (!pprof_decode(job->input.data, job->input.size, &profile, &error)) {
        log_warning("cannot read %s: %s", job->input_name, error.text);
        return STATUS_FAILED;
    }
    offline_name(job->symbolizer, &profile, round->channel);
    if (round->is_last || !fetcher_has_work(job->symbolizer)) {
        symbolizer_follow_up(job->symbolizer, &profile, NULL);
        report_unnamed(&profile);
    }
    struct buffer result = {0};
    pprof_encode(&profile, &result);
    if (ftruncate(job->result_fd, 0) == 0 &&
        pwrite(job->result_fd, result.data, result.size, 0) == (ssize_t)result.size)
        return STATUS_DONE;
    log_warning("cannot hold the named profile: %s; free some memory", strerror(errno));
    return STATUS_FAILED;
}

static bool succeeds(pid_t child)
{
    int status = worker_wait(child);
    if (WIFSIGNALED(status))
        log_warning("a worker died of signal %d; try again with --verbose", WTERMSIG(status));
    return status == 0;
}

static bool name_once(const struct job *job, bool is_last)
{
    int ends[2] = {-1, -1};
    bool has_channel = channel_create(ends);
    int fds[SYMBOLIZER_MAX_DESCRIPTORS + 2] = {ends[1], job->result_fd};
    size_t fd_count =
        2 + symbolizer_descriptors(job->symbolizer, fds + 2, SYMBOLIZER_MAX_DESCRIPTORS);
    const struct worker_job namer = {
        "oldflame-names", WORKER_PARSER,      &job->symbolizer->state->user, fds,
        fd_count,         .run = name_profile};
    pid_t worker = has_channel ? worker_start(&namer, &(struct round){job, ends[1], is_last}) : -1;
    if (worker < 0)
        log_warning("cannot start a worker: %s; raise the limit on processes", strerror(errno));
    close_fd(&ends[1]);
    offline_serve_files(ends[0]);
    close_fd(&ends[0]);
    return worker > 0 && succeeds(worker);
}

/* Each round starts afresh, since a download can improve on names that were found. */
static bool name_with_downloads(const struct job *job)
{
    for (int round = 1; name_once(job, round >= MAX_ROUNDS); round++) {
        pid_t fetcher = round < MAX_ROUNDS ? symbolizer_start_fetcher(job->symbolizer) : 0;
        if (!fetcher)
            return true;
        if (!succeeds(fetcher))
            round = MAX_ROUNDS;
    }
    return false;
}

/* The user may have uploaded the file a moment ago. File times lag the clock by up to a tick, so
 * our own misses must come that much later. */
static void forget_earlier_misses(struct symbolizer *symbolizer)
{
    symbolizer->misses_count_from = unix_ns();
    struct timespec tick = {0};
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    nanosleep(&tick, NULL);
}

int command_symbolize(const struct symbolizer_settings *settings, const struct state *state,
                      const char *input, const char *output)
{
    output = output ? output : input;
    struct error error;
    if (!output_check(output, &error)) {
        log_warning("%s", error.text);
        return STATUS_FAILED;
    }
    struct symbolizer_settings local = *settings;
    local.mode = SYMBOLIZE_LOCAL;
    local.upload_symbols = false;
    struct job job = {symbolizer_open(&local, state, NULL), input,
                      .result_fd = open_anonymous_file()};
    if (settings->debuginfod_urls.count)
        forget_earlier_misses(job.symbolizer);
    bool is_done = read_input(input, &job.input) && name_with_downloads(&job) &&
                   write_output(output, job.result_fd);
    close_fd(&job.result_fd);
    buffer_free(&job.input);
    symbolizer_close(job.symbolizer);
    return is_done ? STATUS_DONE : STATUS_FAILED;
}
