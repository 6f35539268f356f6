#include "agent/shipping/outbox_parts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "compat/log.h"
#include "compat/text.h"

/* The bounds are applied in steps of a hundredth. */
#define TRIM_STEPS 100
/* `rm -r` takes the file that is being written, and then the folder. */
#define WRITE_ATTEMPTS 5

const char *const outbox_folder_names[FOLDER_COUNT] = {"spool", "refused", "damaged", "history",
                                                       "uploads"};

struct outbox *outbox_open(const struct shipping_settings *settings, const struct state *state,
                           bool keep_history, struct error *error)
{
    struct outbox *outbox = NEW(struct outbox);
    outbox->settings = settings;
    outbox->state = state;
    outbox->counts = allocate_shared(sizeof *outbox->counts);
    outbox->unix_offset = unix_ns() - monotonic_ns();
    bool opened = true;
    for (size_t i = 0; opened && i < settings->backend_count; i++, outbox->backend_count++)
        opened = backend_parse(settings->backends[i], &outbox->backends[i], error);
    const bool used[FOLDER_COUNT] = {
        [FOLDER_SPOOL] = outbox->backend_count,
        [FOLDER_REFUSED] = outbox->backend_count,
        [FOLDER_DAMAGED] = outbox->backend_count,
        [FOLDER_HISTORY] = !outbox->backend_count && keep_history,
        [FOLDER_SYMBOLS] = opened && outbox_takes_symbols(outbox),
    };
    for (int i = 0; i < FOLDER_COUNT; i++) {
        outbox->folders[i] = -1;
        if (opened && used[i])
            opened =
                (outbox->folders[i] = state_open_folder(state, outbox_folder_names[i], error)) >= 0;
    }
    if (opened)
        return outbox;
    outbox_close(outbox);
    return NULL;
}

void outbox_close(struct outbox *outbox)
{
    if (!outbox)
        return;
    for (int i = 0; i < FOLDER_COUNT; i++)
        close_fd(&outbox->folders[i]);
    for (size_t i = 0; i < outbox->backend_count; i++)
        backend_free(&outbox->backends[i]);
    munmap(outbox->counts, sizeof *outbox->counts);
    free(outbox);
}

size_t outbox_folders(const struct outbox *outbox, struct state_folder folders[OUTBOX_MAX_FOLDERS])
{
    _Static_assert(FOLDER_COUNT == OUTBOX_MAX_FOLDERS, "callers make room for all folders");
    size_t count = 0;
    for (int i = 0; i < FOLDER_COUNT; i++)
        if (outbox->folders[i] >= 0)
            folders[count++] = (struct state_folder){outbox_folder_names[i], outbox->folders[i]};
    return count;
}

size_t outbox_find_backend(const struct outbox *outbox, const char *name)
{
    size_t position = 0;
    while (position < outbox->backend_count && strcmp(outbox->backends[position].name, name) != 0)
        position++;
    return position;
}

void outbox_count(const struct outbox *outbox, size_t backend, enum shipping_event event)
{
    __atomic_fetch_add(&outbox->counts->events[backend][event], 1, __ATOMIC_RELAXED);
    if (event == EVENT_DELIVERED)
        outbox->counts->health[backend].delivered_at = unix_ns();
}

void outbox_note_failure(const struct outbox *outbox, size_t backend, const char *cause)
{
    struct backend_health *health = &outbox->counts->health[backend];
    text_copy(health->failure, sizeof health->failure, cause);
    health->failed_at = unix_ns();
}

bool outbox_warn_of_unknown_queues(const struct outbox *outbox)
{
    entry_list entries = {0};
    store_list(outbox->folders[FOLDER_SPOOL], NULL, &entries);
    struct string_table names = {0};
    ARRAY_EACH (entry, entries)
        if (outbox_find_backend(outbox, entry->backend) == outbox->backend_count)
            string_table_add(&names, entry->backend);
    ARRAY_EACH (name, names.strings)
        log_warning("the spool holds profiles for %s, which is not configured; to send them, add "
                    "name=%s to a backend",
                    *name, *name);
    bool found = names.strings.count;
    string_table_free(&names);
    ARRAY_FREE(entries);
    return found;
}

static struct store_bounds bounds_of(const struct outbox *outbox, enum outbox_folder place)
{
    struct store_bounds bounds =
        place == FOLDER_SPOOL ? outbox->settings->spool : outbox->settings->history;
    int64_t step = unix_ns() - monotonic_ns() - outbox->unix_offset;
    bounds.clock_step = MAX(step, 0);
    return bounds;
}

void outbox_trim_set_aside(const struct outbox *outbox)
{
    /* By its own age, a profile that waited long in the spool would be deleted at once. */
    struct store_bounds bounds = bounds_of(outbox, FOLDER_REFUSED);
    bounds.age_is_since_move = true;
    store_trim(outbox->folders[FOLDER_REFUSED], bounds, 0, NULL, NULL);
    store_trim(outbox->folders[FOLDER_DAMAGED], bounds, 0, NULL, NULL);
}

static void report_drop_for(const struct outbox *outbox, const struct entry *entry, bool too_old,
                            const char *remedy)
{
    if (!entry->backend[0])
        return;
    outbox_count(outbox, outbox_find_backend(outbox, entry->backend),
                 too_old ? EVENT_DROPPED_FOR_AGE : EVENT_DROPPED_FOR_SIZE);
    char name[ENTRY_NAME_SIZE];
    entry_plain_name(entry, name);
    log_warning("dropped %s from the spool before %s took it%s", name, entry->backend,
                too_old ? "; mend the backend, or raise --spool-age" : remedy);
}

static void report_drop(void *outbox, const struct entry *entry, bool too_old)
{
    report_drop_for(outbox, entry, too_old, "; mend the backend, or raise --spool-size");
}

static void report_drop_for_room(void *context, const struct entry *entry, bool too_old)
{
    const struct outbox *outbox = context;
    AUTO_FREE char *remedy = format_string(
        ", since the disk or quota of %s is full; make room there", outbox->state->path);
    report_drop_for(outbox, entry, too_old, remedy);
    if (!entry->backend[0] && !too_old)
        log_warning("dropped the history's oldest profile%s", remedy);
}

/* On a full disk the oldest files make way, but only as far as the new one needs: if another
 * program is what fills the disk, the past is then lost no faster than it was made. */
static bool write_making_room(struct outbox *outbox, int folder, struct store_bounds bounds,
                              const struct entry *entry, const void *pprof, size_t size)
{
    if (store_write(folder, entry, pprof, size))
        return true;
    if (errno != ENOSPC && errno != EDQUOT)
        return false;
    entry_list entries = {0};
    store_list(folder, NULL, &entries);
    bounds.size = (int64_t)store_measure(folder, &entries);
    ARRAY_FREE(entries);
    store_trim(folder, bounds, size, report_drop_for_room, outbox);
    return store_write(folder, entry, pprof, size);
}

/* Listing a week of files costs more than making a profile, so it is done only now and then. */
static void apply_bounds(struct outbox *outbox, enum outbox_folder place,
                         struct store_bounds bounds, uint64_t incoming)
{
    struct shipping_counts *counts = outbox->counts;
    if (counts->stored_bytes + incoming > (uint64_t)bounds.size ||
        monotonic_ns() >= counts->next_trim) {
        uint64_t slack = place == FOLDER_HISTORY ? (uint64_t)bounds.size / TRIM_STEPS : 0;
        counts->stored_bytes =
            store_trim(outbox->folders[place], bounds, incoming + slack, report_drop, outbox);
        counts->next_trim = monotonic_ns() + bounds.age / TRIM_STEPS;
        if (place == FOLDER_SPOOL)
            outbox_trim_set_aside(outbox);
    }
    counts->stored_bytes += incoming;
}

struct stored_copies outbox_put(struct outbox *outbox, const struct buffer *pprof, int64_t time_ns,
                                int64_t duration_ns, folder_reopener *reopen, void *context)
{
    enum outbox_folder place = outbox->backend_count ? FOLDER_SPOOL : FOLDER_HISTORY;
    struct state_folder folder = {outbox_folder_names[place], outbox->folders[place]};
    struct stored_copies result = {0};
    if (folder.fd < 0)
        return result;
    struct store_bounds bounds = bounds_of(outbox, place);
    size_t copies = MAX(outbox->backend_count, 1);
    reopen(context, folder);
    /* Two windows that close at once would each find room for itself. */
    AUTO_CLOSE int lock = openat(folder.fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    lock_briefly(lock);
    apply_bounds(outbox, place, bounds, pprof->size * copies);
    struct entry entry = entry_for(pprof->data, pprof->size, time_ns, duration_ns);
    for (size_t i = 0; i < copies; i++) {
        text_copy(entry.backend, sizeof entry.backend, outbox->backends[i].name);
        bool is_stored;
        for (int attempt = 1;; attempt++) {
            is_stored =
                write_making_room(outbox, folder.fd, bounds, &entry, pprof->data, pprof->size);
            if (is_stored || errno != ENOENT || attempt == WRITE_ATTEMPTS)
                break;
            reopen(context, folder);
        }
        result.stored += is_stored;
        result.failed += !is_stored;
        if (is_stored)
            continue;
        log_warning("cannot store the profile in %s/%s: %s; make room there, or choose "
                    "another --state-dir",
                    outbox->state->path, folder.name, strerror(errno));
        if (outbox->backend_count)
            outbox_count(outbox, i, EVENT_NOT_STORED);
    }
    return result;
}
