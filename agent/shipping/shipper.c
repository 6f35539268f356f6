#include "agent/shipping/shipper.h"

#include <errno.h>
#include <sys/file.h>

#include "agent/options/exit_status.h"
#include "agent/shipping/dir_writer.h"
#include "agent/shipping/symbol_queue.h"
#include "compat/log.h"
#include "export/backends/credentials.h"
#include "export/backends/url.h"
#include "export/formats/pprof.h"

#define MAX_FAILURES 3
#define LONGEST_PAUSE (5 * NS_PER_SECOND)

struct shipper {
    const struct outbox *outbox;
    size_t backend;
    struct shipper_status *status;
    struct sender sender;
    int dir_writer; /* a channel, for a `dir` backend; else -1 */
    unsigned requests_taken;
    bool may_pause; /* the server took something since the last pause */
};

static const char *name_of(const struct shipper *shipper)
{
    return shipper->sender.backend->name;
}

static int spool_of(const struct shipper *shipper)
{
    return shipper->outbox->folders[FOLDER_SPOOL];
}

static bool must_stop(const struct shipper *shipper)
{
    return __atomic_load_n(&shipper->status->should_stop, __ATOMIC_RELAXED);
}

/* Sending a backlog soon meets a server's rate limit. As long as requests get through between
 * pauses, wait and go on: a cron job that gave up at the first 429 would never catch up. */
static enum outcome send_request(struct shipper *shipper, const struct payload *payload)
{
    struct sender *sender = &shipper->sender;
    while (!must_stop(shipper)) {
        sender->retry_after = 0;
        enum outcome outcome = shipper->dir_writer >= 0
                                   ? dir_writer_put_profile(shipper->dir_writer, spool_of(shipper),
                                                            payload->entry, &sender->error)
                                   : sender->backend->kind->send(sender, payload);
        if (outcome == OUTCOME_TAKEN) {
            shipper->requests_taken++;
            shipper->status->made_progress = shipper->may_pause = true;
        }
        if (outcome != OUTCOME_THROTTLED || !shipper->may_pause ||
            sender->retry_after > LONGEST_PAUSE)
            return outcome;
        shipper->may_pause = false;
        sleep((unsigned)MAX(sender->retry_after / NS_PER_SECOND, 1));
    }
    return OUTCOME_UNAVAILABLE;
}

static void save_progress(const struct shipper *shipper, struct entry *entry, struct entry changed)
{
    if (store_move(spool_of(shipper), entry, spool_of(shipper), &changed))
        *entry = changed;
}

/* Resumes after the pieces that earlier runs dealt with. */
static enum outcome send_slices(struct shipper *shipper, struct entry *entry, struct slicer *slicer)
{
    struct payload payload = {.entry = entry};
    struct entry progress = *entry;
    struct error refusal = {"part of it was refused earlier"};
    while ((payload.slice = slicer_next(slicer))) {
        if (payload.slice->number < progress.pieces_sent)
            continue;
        enum outcome outcome = send_request(shipper, &payload);
        if (outcome != OUTCOME_TAKEN && outcome != OUTCOME_REFUSED)
            return outcome;
        if (outcome == OUTCOME_REFUSED)
            refusal = shipper->sender.error;
        progress.pieces_refused += outcome == OUTCOME_REFUSED;
        progress.pieces_sent = payload.slice->number + 1;
        save_progress(shipper, entry, progress);
    }
    shipper->sender.error = refusal;
    return progress.pieces_refused ? OUTCOME_REFUSED : OUTCOME_TAKEN;
}

/* Moves it to refused/ or damaged/. If that fails, it stays in the spool. */
static void set_aside(struct shipper *shipper, const struct entry *entry, enum shipping_event event)
{
    const struct outbox *outbox = shipper->outbox;
    enum outbox_folder folder = event == EVENT_DAMAGED ? FOLDER_DAMAGED : FOLDER_REFUSED;
    struct entry kept = *entry;
    kept.pieces_sent = kept.pieces_refused = kept.failures = 0;
    char name[ENTRY_NAME_SIZE];
    entry_name(&kept, name);
    AUTO_FREE char *path =
        format_string("%s/%s/%s", outbox->state->path, outbox_folder_names[folder], name);
    shipper->status->lost_profiles = true;
    if (!store_move(spool_of(shipper), entry, outbox->folders[folder], &kept)) {
        log_warning("cannot set a profile aside as %s: %s; make room, and keep that folder on the "
                    "spool's file system",
                    path, strerror(errno));
        return;
    }
    outbox_count(outbox, shipper->backend, event);
    if (event == EVENT_REFUSED)
        outbox_note_failure(outbox, shipper->backend, shipper->sender.error.text);
    shipper->status->made_progress = true;
    if (event == EVENT_DAMAGED)
        log_warning("a profile cannot be sent, as it is damaged or unreadable; check the disk. It "
                    "is kept as %s",
                    path);
    else
        log_warning("%s refused a profile: %s. It is kept as %s", name_of(shipper),
                    shipper->sender.error.text, path);
}

/* False if the content is not a profile. */
static bool send_content(struct shipper *shipper, struct entry *entry, const struct buffer *pprof,
                         enum outcome *outcome)
{
    struct slice_limits limits = shipper->sender.backend->kind->limits;
    if (!limits.bytes) {
        *outcome = send_request(shipper, &(struct payload){entry, pprof});
        return true;
    }
    struct profile profile = {0};
    if (!pprof_decode(pprof->data, pprof->size, &profile, &shipper->sender.error))
        return false;
    struct slicer *slicer = slicer_create(&profile, limits);
    *outcome = send_slices(shipper, entry, slicer);
    slicer_destroy(slicer);
    profile_free(&profile);
    return true;
}

/* OUTCOME_TAKEN once the entry has left the spool, for whatever reason. */
static enum outcome ship_entry(struct shipper *shipper, struct entry *entry)
{
    AUTO_BUFFER struct buffer pprof = {0};
    bool is_read = store_read(spool_of(shipper), entry, &pprof);
    if (!is_read && errno == ENOENT)
        return OUTCOME_TAKEN;
    if (!is_read && errno != EBADMSG) {
        error_set(&shipper->sender.error, "cannot read the spool: %s", strerror(errno));
        return OUTCOME_UNAVAILABLE;
    }
    enum outcome outcome;
    if (!is_read || !send_content(shipper, entry, &pprof, &outcome)) {
        set_aside(shipper, entry, EVENT_DAMAGED);
    } else if (outcome == OUTCOME_REFUSED || outcome == OUTCOME_EXPIRED) {
        set_aside(shipper, entry, EVENT_REFUSED);
    } else if (outcome == OUTCOME_TAKEN) {
        store_remove(spool_of(shipper), entry);
        outbox_count(shipper->outbox, shipper->backend, EVENT_DELIVERED);
    } else {
        return outcome;
    }
    return OUTCOME_TAKEN;
}

/* An HTTP 500 may be caused by the server or by this entry. If the server takes the newest entry,
 * this one is at fault. So an outage costs no profile, and a bad profile blocks no others. */
static bool is_entrys_fault(struct shipper *shipper, const struct entry *entry, entry_list *queue)
{
    struct error cause = shipper->sender.error;
    struct entry *newest = &queue->items[queue->count - 1];
    unsigned taken_before = shipper->requests_taken;
    if (newest != entry && ship_entry(shipper, newest) == OUTCOME_TAKEN)
        queue->count--;
    shipper->sender.error = cause;
    return shipper->requests_taken > taken_before;
}

/* True if the entry has now failed too often, and was set aside. */
static bool count_failure(struct shipper *shipper, struct entry *entry)
{
    struct entry failed = *entry;
    if (++failed.failures < MAX_FAILURES) {
        save_progress(shipper, entry, failed);
        return false;
    }
    set_aside(shipper, entry, EVENT_REFUSED);
    return true;
}

static bool ship_profiles(struct shipper *shipper)
{
    entry_list queue = {0};
    bool emptied = store_list(spool_of(shipper), name_of(shipper), &queue);
    if (!emptied)
        log_warning("cannot list the spool: %s; check the state directory", strerror(errno));
    ARRAY_EACH (entry, queue) {
        enum outcome outcome = ship_entry(shipper, entry);
        if (outcome == OUTCOME_DOUBTFUL && is_entrys_fault(shipper, entry, &queue)) {
            emptied &= count_failure(shipper, entry);
        } else if (outcome != OUTCOME_TAKEN) {
            emptied = false;
            break;
        }
    }
    ARRAY_FREE(queue);
    outbox_trim_set_aside(shipper->outbox);
    return emptied;
}

static enum outcome ship_symbol_file(struct shipper *shipper, const char *build_id)
{
    struct sender *sender = &shipper->sender;
    AUTO_CLOSE int fd = symbol_queue_open(shipper->outbox, build_id);
    if (fd < 0)
        return OUTCOME_TAKEN;
    struct symbol_file file = {build_id, fd, (uint64_t)lseek(fd, 0, SEEK_END)};
    lseek(fd, 0, SEEK_SET);
    enum outcome outcome = shipper->dir_writer >= 0
                               ? dir_writer_put_symbols(shipper->dir_writer, &file, &sender->error)
                               : sender->backend->kind->send_symbols(sender, &file);
    if (outcome != OUTCOME_TAKEN && outcome != OUTCOME_REFUSED)
        return outcome;
    if (outcome == OUTCOME_REFUSED)
        log_warning("%s refused the symbols of %s: %s", name_of(shipper), build_id,
                    sender->error.text);
    outbox_count(shipper->outbox, shipper->backend,
                 outcome == OUTCOME_TAKEN ? EVENT_SYMBOLS_DELIVERED : EVENT_SYMBOLS_REFUSED);
    symbol_queue_settle(shipper->outbox, shipper->backend, build_id);
    shipper->status->made_progress = true;
    return OUTCOME_TAKEN;
}

static bool ship_symbols(struct shipper *shipper)
{
    build_id_list queue = {0};
    symbol_queue_list(shipper->outbox, shipper->backend, &queue);
    bool claimed = false;
    bool failed = false;
    ARRAY_EACH (id, queue) {
        enum outcome outcome =
            must_stop(shipper) ? OUTCOME_UNAVAILABLE : ship_symbol_file(shipper, id->hex);
        claimed |= outcome == OUTCOME_CLAIMED;
        failed |= outcome != OUTCOME_TAKEN && outcome != OUTCOME_CLAIMED;
        if (outcome == OUTCOME_UNAVAILABLE || outcome == OUTCOME_THROTTLED)
            break;
    }
    ARRAY_FREE(queue);
    shipper->status->only_claimed = claimed && !failed;
    return !claimed && !failed;
}

static bool fail_to_lock(struct shipper *shipper)
{
    return FAIL(&shipper->sender.error,
                "cannot lock the queue in %s: %s; choose a local --state-dir",
                shipper->outbox->state->path, strerror(errno));
}

/* Opens the queue's lock file, and closes all that a shipper has no use for. */
static int open_lock_and_close_the_rest(struct shipper *shipper, enum queue_kind kind)
{
    AUTO_FREE char *name =
        format_string("%s.%s.lock", name_of(shipper), kind == QUEUE_SYMBOLS ? "symbols" : "spool");
    int kept[FOLDER_COUNT + 1];
    memcpy(kept, shipper->outbox->folders, sizeof shipper->outbox->folders);
    int lock = kept[FOLDER_COUNT] = state_open_lock(shipper->outbox->state, name);
    if (lock < 0)
        fail_to_lock(shipper);
    worker_keep_only(kept, COUNT_OF(kept));
    return lock;
}

/* Does the little that needs privilege, and gives that up. */
static bool prepare(struct shipper *shipper, struct credentials *credentials)
{
    struct sender *sender = &shipper->sender;
    const struct worker_user *user = &shipper->outbox->state->user;
    if (sender->backend->kind->is_local) {
        shipper->dir_writer =
            dir_writer_fork_shipper(sender, &shipper->outbox->counts->shipper_cpu_ns);
        if (shipper->dir_writer < 0)
            return false;
        worker_confine(user, WORKER_PARSER);
        return true;
    }
    if (!credentials_load(sender->backend, credentials, &sender->error))
        return false;
    worker_confine(user, WORKER_NETWORK);
    sender->http = http_open(&credentials->options);
    return true;
}

static bool ship(struct shipper *shipper, enum queue_kind kind)
{
    AUTO_CLOSE int lock = open_lock_and_close_the_rest(shipper, kind);
    struct credentials credentials = {0};
    /* Runs that share a state directory take turns, so that nothing is sent twice. */
    bool emptied = lock >= 0 && prepare(shipper, &credentials) &&
                   (TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) == 0 || fail_to_lock(shipper)) &&
                   (kind == QUEUE_SYMBOLS ? ship_symbols(shipper) : ship_profiles(shipper));
    http_close(shipper->sender.http);
    credentials_free(&credentials);
    return emptied;
}

static void report_failure(const struct shipper *shipper, enum queue_kind kind)
{
    AUTO_BUFFER struct buffer place = {0};
    url_redact(shipper->sender.backend->url, &place);
    outbox_count(shipper->outbox, shipper->backend, EVENT_FAILED_ATTEMPT);
    outbox_note_failure(shipper->outbox, shipper->backend, shipper->sender.error.text);
    log_warning("%s for %s (%s) stay in the spool: %s",
                kind == QUEUE_SYMBOLS ? "symbols" : "profiles", name_of(shipper), place.data,
                shipper->sender.error.text);
}

bool shipper_has_work(const struct outbox *outbox, size_t backend, enum queue_kind kind)
{
    entry_list entries = {0};
    build_id_list files = {0};
    bool is_known = true;
    if (kind == QUEUE_PROFILES)
        is_known =
            store_list(outbox->folders[FOLDER_SPOOL], outbox->backends[backend].name, &entries);
    else if (backend_takes_symbols(&outbox->backends[backend]))
        symbol_queue_list(outbox, backend, &files);
    bool found = !is_known || entries.count || files.count;
    ARRAY_FREE(entries);
    ARRAY_FREE(files);
    return found;
}

pid_t shipper_start(const struct outbox *outbox, size_t backend, enum queue_kind kind,
                    struct shipper_status *status)
{
    *status = (struct shipper_status){0};
    const struct backend *own = &outbox->backends[backend];
    pid_t child = own->kind->is_local ? worker_fork("oldflame-write")
                                      : worker_fork_client("oldflame-ship", &own->url, 1);
    if (child != 0)
        return child;
    struct shipper shipper = {outbox, backend, status, .dir_writer = -1,
                              .sender = {.backend = &outbox->backends[backend],
                                         .upload_rate = outbox->settings->upload_rate}};
    bool emptied = ship(&shipper, kind);
    if (!emptied && !status->only_claimed && !must_stop(&shipper))
        report_failure(&shipper, kind);
    status->retry_after = shipper.sender.retry_after;
    __atomic_fetch_add(&outbox->counts->shipper_cpu_ns, clock_ns(CLOCK_PROCESS_CPUTIME_ID),
                       __ATOMIC_RELAXED);
    worker_exit(emptied ? STATUS_DONE : STATUS_SPOOLED);
}
