#include "export/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/text.h"
#include "export/formats/pprof.h"

#define SUFFIX ".v1.pb.gz"
#define SUMMARY_NAME "%Y%m%d.v1.summary"
#define LATEST_SECOND (INT64_MAX / NS_PER_SECOND / 2)

static uint32_t checksum_of(const void *bytes, size_t size)
{
    return (uint32_t)crc32(0, bytes, (uInt)size);
}

struct entry entry_for(const void *bytes, size_t size, int64_t time_ns, int64_t duration_ns)
{
    return (struct entry){.time_ns = time_ns / NS_PER_MS * NS_PER_MS,
                          .duration_ns = duration_ns / NS_PER_MS * NS_PER_MS,
                          .checksum = checksum_of(bytes, size)};
}

void entry_name(const struct entry *entry, char name[ENTRY_NAME_SIZE])
{
    time_t seconds = entry->time_ns / NS_PER_SECOND;
    struct tm utc;
    char start[32];
    strftime(start, sizeof start, "%Y%m%dT%H%M%S", gmtime_r(&seconds, &utc));
    char progress[40] = "";
    if (entry->pieces_sent || entry->failures)
        snprintf(progress, sizeof progress, "+%u+%u+%u", entry->pieces_sent, entry->pieces_refused,
                 entry->failures);
    snprintf(name, ENTRY_NAME_SIZE, "%s.%03dZ-%" PRId64 "ms-%08" PRIx32 "%s%s%s" SUFFIX, start,
             (int)(entry->time_ns / NS_PER_MS % 1000), entry->duration_ns / NS_PER_MS,
             entry->checksum, entry->backend[0] ? "@" : "", entry->backend, progress);
}

void entry_plain_name(const struct entry *entry, char name[ENTRY_NAME_SIZE])
{
    entry_name(&(struct entry){entry->time_ns, entry->duration_ns, entry->checksum}, name);
}

bool entry_parse(const char *name, struct entry *entry)
{
    *entry = (struct entry){0};
    struct tm utc = {0};
    unsigned ms;
    uint64_t duration_ms;
    const char *rest = strptime(name, "%Y%m%dT%H%M%S", &utc);
    if (!rest || sscanf(rest, ".%3uZ-%12" SCNu64 "ms-%8" SCNx32 "@%40[^+.]+%9u+%9u+%9u", &ms,
                        &duration_ms, &entry->checksum, entry->backend, &entry->pieces_sent,
                        &entry->pieces_refused, &entry->failures) < 3)
        return false;
    time_t seconds = timegm(&utc);
    if (seconds < 0 || seconds > LATEST_SECOND)
        return false;
    entry->time_ns = seconds * NS_PER_SECOND + ms * NS_PER_MS;
    entry->duration_ns = (int64_t)(duration_ms * NS_PER_MS);
    char expected[ENTRY_NAME_SIZE];
    entry_name(entry, expected);
    return strcmp(name, expected) == 0;
}

static int compare_times(const void *first, const void *second)
{
    return COMPARE(((const struct entry *)first)->time_ns, ((const struct entry *)second)->time_ns);
}

bool store_list(int folder, const char *backend, entry_list *out)
{
    DIR *listing = list_folder(folder);
    if (!listing)
        return folder < 0;
    for (const struct dirent *file; (file = readdir(listing));) {
        struct entry entry;
        if (entry_parse(file->d_name, &entry) && (!backend || strcmp(entry.backend, backend) == 0))
            ARRAY_PUSH(*out, entry);
    }
    closedir(listing);
    ARRAY_SORT(*out, compare_times);
    return true;
}

uint64_t store_measure(int folder, entry_list *entries)
{
    uint64_t total = 0;
    ARRAY_EACH (entry, *entries) {
        char name[ENTRY_NAME_SIZE];
        entry_name(entry, name);
        struct stat status;
        if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        total += entry->size = (uint64_t)status.st_size;
        entry->moved_at = timespec_ns(status.st_ctim);
    }
    return total;
}

bool store_write(int folder, const struct entry *entry, const void *bytes, size_t size)
{
    char name[ENTRY_NAME_SIZE];
    entry_name(entry, name);
    return write_file_atomically(folder, name, 0600, bytes, size);
}

int store_open_file(int folder, const char *name)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat file;
    struct stat parent;
    /* These say nothing about the file. */
    if (fd < 0 && (errno == ENOENT || errno == EMFILE || errno == ENFILE || errno == ENOMEM))
        return -1;
    if (fd >= 0 && fstat(fd, &file) == 0 && fstat(folder, &parent) == 0 && S_ISREG(file.st_mode) &&
        (file.st_uid == parent.st_uid || file.st_mode & S_IROTH))
        return take_fd(&fd);
    errno = EBADMSG;
    return -1;
}

bool store_read(int folder, const struct entry *entry, struct buffer *out)
{
    char name[ENTRY_NAME_SIZE];
    entry_name(entry, name);
    AUTO_CLOSE int fd = store_open_file(folder, name);
    if (fd < 0)
        return false;
    if (read_all(fd, PPROF_MAX_SIZE, out) && checksum_of(out->data, out->size) == entry->checksum)
        return true;
    errno = EBADMSG;
    return false;
}

bool store_move(int folder, const struct entry *entry, int new_folder, const struct entry *renamed)
{
    char name[ENTRY_NAME_SIZE];
    char new_name[ENTRY_NAME_SIZE];
    entry_name(entry, name);
    entry_name(renamed, new_name);
    return renameat(folder, name, new_folder, new_name) == 0;
}

bool store_remove(int folder, const struct entry *entry)
{
    char name[ENTRY_NAME_SIZE];
    entry_name(entry, name);
    return unlinkat(folder, name, 0) == 0;
}

void summary_name(int64_t time_ns, char name[ENTRY_NAME_SIZE])
{
    time_t seconds = time_ns / NS_PER_SECOND;
    struct tm utc;
    strftime(name, ENTRY_NAME_SIZE, SUMMARY_NAME, gmtime_r(&seconds, &utc));
}

/* Returns the size of the summary that there was of that day. */
static uint64_t look_at_summary(int folder, int64_t time_ns, bool removes)
{
    char name[ENTRY_NAME_SIZE];
    summary_name(time_ns, name);
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;
    if (removes)
        unlinkat(folder, name, 0);
    return (uint64_t)status.st_size;
}

/* Removes those of days whose windows someone else has removed. */
static uint64_t measure_summaries(int folder, const entry_list *entries)
{
    DIR *listing = list_folder(folder);
    uint64_t total = 0;
    for (const struct dirent *file; listing && (file = readdir(listing));) {
        struct tm utc = {0};
        const char *rest = strptime(file->d_name, SUMMARY_NAME, &utc);
        if (!rest || *rest || timegm(&utc) < 0 || timegm(&utc) > LATEST_SECOND)
            continue;
        int64_t start = timegm(&utc) * NS_PER_SECOND;
        bool has_window = false;
        ARRAY_EACH (entry, *entries)
            has_window |= entry->time_ns >= start && entry->time_ns - start < NS_PER_DAY;
        total += look_at_summary(folder, start, !has_window) * has_window;
    }
    if (listing)
        closedir(listing);
    return total;
}

uint64_t store_trim(int folder, struct store_bounds bounds, uint64_t incoming,
                    drop_listener *listener, void *context)
{
    store_remove_stale(folder, ATOMIC_FILE_PREFIX, STORE_ABANDONED_AFTER);
    entry_list entries = {0};
    store_list(folder, NULL, &entries);
    uint64_t total =
        store_measure(folder, &entries) + measure_summaries(folder, &entries) + incoming;
    int64_t now = unix_ns();
    /* Entries from the future were made before the clock was set back, and so are the oldest. */
    size_t first = entries.count;
    while (first && entries.items[first - 1].time_ns > now)
        first--;
    for (size_t i = 0; i < entries.count; i++) {
        const struct entry *entry = &entries.items[(first + i) % entries.count];
        int64_t since =
            bounds.age_is_since_move ? entry->moved_at : entry->time_ns + entry->duration_ns;
        /* A clock that is set forward makes nothing older that was there before. */
        int64_t unstepped = now - bounds.clock_step;
        bool too_old = since < (since <= unstepped ? unstepped : now) - bounds.age;
        if (!too_old && total <= (uint64_t)bounds.size)
            continue;
        uint64_t of_summary = look_at_summary(folder, entry->time_ns, true);
        total -= MIN(of_summary, total - incoming);
        if (!too_old && total <= (uint64_t)bounds.size)
            continue;
        total -= MIN(entry->size, total - incoming);
        if (store_remove(folder, entry) && listener)
            listener(context, entry, too_old);
    }
    ARRAY_FREE(entries);
    return total - incoming;
}

void store_remove_stale(int folder, const char *part, int64_t age)
{
    DIR *listing = list_folder(folder);
    if (!listing)
        return;
    for (const struct dirent *file; (file = readdir(listing));) {
        struct stat status;
        if (strstr(file->d_name, part) &&
            fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            timespec_ns(status.st_mtim) < unix_ns() - age)
            unlinkat(folder, file->d_name, 0);
    }
    closedir(listing);
}
