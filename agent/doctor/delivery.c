/* Whether profiles could be kept, and whether each backend would take them. */
#include <errno.h>
#include <inttypes.h>
#include <sys/statvfs.h>

#include "agent/doctor/examinations.h"
#include "agent/privilege/output.h"
#include "agent/shipping/outbox_parts.h"
#include "agent/supervisor/destinations.h"
#include "compat/channel.h"
#include "export/backends/credentials.h"
#include "export/backends/url.h"

#define ANSWER_TIME (10 * NS_PER_SECOND)
#define LITTLE_ROOM (64 * MIB)

static bool takes_a_file(const struct state *state, struct error *error)
{
    struct atomic_file file;
    bool is_written = atomic_file_begin(&file, state->fd, 0600) && write_all(file.fd, "", 1);
    atomic_file_abandon(&file);
    return is_written || FAIL(error, "cannot write in %s: %s; make room, or change --state-dir",
                              state->path, strerror(errno));
}

static void describe_state(const struct outbox *outbox, finding_list *findings)
{
    const struct state *state = outbox->state;
    struct statvfs disk = {0};
    fstatvfs(state->fd, &disk);
    uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    entry_list waiting = {0};
    if (outbox->backend_count)
        store_list(outbox->folders[FOLDER_SPOOL], NULL, &waiting);
    bool is_tight = disk.f_blocks && room < LITTLE_ROOM;
    findings_add(findings, "state", is_tight ? VERDICT_LIMITED : VERDICT_OK,
                 "%s is writable, with %" PRIu64 " MiB free and %zu profiles waiting%s",
                 state->path, room / MIB, waiting.count,
                 is_tight ? "; make room, or change --state-dir" : "");
    ARRAY_FREE(waiting);
}

static void examine_file(const char *check, const char *path, finding_list *findings)
{
    struct error error;
    if (!path || strcmp(path, "-") == 0)
        return;
    if (output_check(path, &error))
        findings_add(findings, check, VERDICT_OK, "%s can be written", path);
    else
        findings_add(findings, check, VERDICT_FAILED,
                     "%.*s; create its folder, or name another file",
                     (int)(strrchr(error.text, ';') - error.text), error.text);
}

void examine_storage(const struct settings *settings, finding_list *findings)
{
    struct state state;
    struct error error;
    struct outbox *outbox = NULL;
    bool is_needed = settings->shipping.backend_count || !settings->general.output ||
                     settings->agent_metrics.metrics_file;
    if (open_state_for(settings, true, &state, &error) && takes_a_file(&state, &error) &&
        (outbox = outbox_open(&settings->shipping, &state, !settings->general.output, &error)))
        describe_state(outbox, findings);
    else
        findings_add(findings, "state", is_needed ? VERDICT_FAILED : VERDICT_LIMITED, "%s",
                     error.text);
    outbox_close(outbox);
    state_close(&state);
    examine_file("output", settings->general.output, findings);
    examine_file("metrics_file", settings->agent_metrics.metrics_file, findings);
}

struct answer {
    uint32_t outcome;
    struct error error;
};

struct inquiry {
    struct backend backend;
    struct credentials credentials; /* loaded only in the worker */
    pid_t worker;
    int channel, workers_end;
    bool has_credentials;
    struct error error;
};

static void load_credentials(void *context)
{
    struct inquiry *inquiry = context;
    inquiry->has_credentials =
        credentials_load(&inquiry->backend, &inquiry->credentials, &inquiry->error);
}

static int ask(void *context)
{
    const struct inquiry *inquiry = context;
    struct sender sender = {.backend = &inquiry->backend, .error = inquiry->error};
    struct answer answer = {OUTCOME_UNAVAILABLE};
    if (inquiry->has_credentials) {
        if (!inquiry->backend.kind->is_local)
            sender.http = http_open(&inquiry->credentials.options);
        answer.outcome = inquiry->backend.kind->check(&sender);
    }
    answer.error = sender.error;
    channel_send(inquiry->workers_end, &answer, sizeof answer, -1);
    return STATUS_DONE;
}

static void begin_inquiry(struct inquiry *inquiry, const char *text, const struct worker_user *user)
{
    *inquiry = (struct inquiry){.worker = -1, .channel = -1};
    struct error checked_with_the_settings;
    int ends[2];
    if (!backend_parse(text, &inquiry->backend, &checked_with_the_settings) ||
        inquiry->backend.disabled || !channel_create(ends))
        return;
    inquiry->channel = ends[0];
    inquiry->workers_end = ends[1];
    const struct worker_job job = {.title = "oldflame-ship",
                                   .kind = WORKER_NETWORK,
                                   .user = inquiry->backend.kind->is_local ? NULL : user,
                                   .fds = &inquiry->workers_end,
                                   .fd_count = 1,
                                   .urls = &inquiry->backend.url,
                                   .url_count = 1,
                                   .prepare = load_credentials,
                                   .run = ask};
    inquiry->worker = worker_start(&job, inquiry);
    close_fd(&inquiry->workers_end);
}

static struct answer await_answer(const struct inquiry *inquiry, int64_t deadline)
{
    struct answer answer;
    if (inquiry->backend.disabled)
        return (struct answer){OUTCOME_DOUBTFUL, {"it is turned off; unset OTEL_SDK_DISABLED"}};
    if (inquiry->worker < 0 || !channel_wait(inquiry->channel, deadline) ||
        channel_receive(inquiry->channel, &answer, sizeof answer, NULL) != sizeof answer)
        return (struct answer){OUTCOME_UNAVAILABLE,
                               {"no answer in time; check the URL, the proxy and the firewall"}};
    answer.error.text[sizeof answer.error.text - 1] = '\0';
    return answer;
}

static void end_inquiry(struct inquiry *inquiry, int64_t deadline, finding_list *findings)
{
    struct answer answer = await_answer(inquiry, deadline);
    bool is_taken = answer.outcome == OUTCOME_TAKEN;
    bool may_work = answer.outcome == OUTCOME_THROTTLED || answer.outcome == OUTCOME_DOUBTFUL;
    AUTO_BUFFER struct buffer place = {0};
    url_redact(inquiry->backend.url, &place);
    findings_add(findings, "backend",
                 is_taken   ? VERDICT_OK
                 : may_work ? VERDICT_LIMITED
                            : VERDICT_FAILED,
                 "%s (%s): %s", inquiry->backend.name, place.data,
                 is_taken ? "ready" : answer.error.text);
    worker_kill(inquiry->worker);
    close_fd(&inquiry->channel);
    backend_free(&inquiry->backend);
}

/* All at once, so that dead ones cost one wait between them. */
void examine_backends(const struct settings *settings, finding_list *findings)
{
    struct worker_user user;
    struct error reported_with_the_workers;
    if (!worker_user_find(settings->general.user, &user, &reported_with_the_workers))
        return;
    const size_t count = settings->shipping.backend_count;
    struct inquiry inquiries[MAX_BACKENDS];
    for (size_t i = 0; i < count; i++)
        begin_inquiry(&inquiries[i], settings->shipping.backends[i], &user);
    int64_t deadline = monotonic_ns() + ANSWER_TIME;
    for (size_t i = 0; i < count; i++)
        end_inquiry(&inquiries[i], deadline, findings);
}
