#include "agent/shipping/symbol_queue.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "compat/clock.h"

#define FILE_SUFFIX ".v1.elf"
#define MARK_SUFFIX ".v1.done"
#define HEX_DIGITS "0123456789abcdef"
/* After this long a server is asked for a build id again, since it may have lost the file. */
#define REMEMBERED_FOR (30 * (86400 * NS_PER_SECOND))
/* The queue takes no further file once it holds this many of the largest size. */
#define QUEUE_DEPTH 2

struct file_name {
    char text[sizeof(struct build_id) + 32];
};

static int folder_of(const struct outbox *outbox)
{
    return outbox->folders[FOLDER_SYMBOLS];
}

static struct file_name file_name(const char *build_id)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%s" FILE_SUFFIX, build_id);
    return name;
}

static struct file_name mark_name(const struct backend *backend, const char *build_id)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%s@%08" PRIx32 MARK_SUFFIX, build_id,
             backend->destination);
    return name;
}

/* The name includes --upload-size, so that a file is tried again when that is raised. */
static struct file_name declined_name(const struct outbox *outbox, const char *build_id)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%s@limit%" PRId64 MARK_SUFFIX, build_id,
             outbox->settings->upload_size);
    return name;
}

static bool has_mark(const struct outbox *outbox, struct file_name name)
{
    struct stat mark;
    return fstatat(folder_of(outbox), name.text, &mark, AT_SYMLINK_NOFOLLOW) == 0 &&
           timespec_ns(mark.st_mtim) > unix_ns() - REMEMBERED_FOR;
}

static void leave_mark(const struct outbox *outbox, struct file_name name)
{
    unlinkat(folder_of(outbox), name.text, 0);
    int mark = openat(folder_of(outbox), name.text, O_WRONLY | O_CREAT | O_EXCL, 0600);
    close_fd(&mark);
}

static bool is_build_id(const char *text)
{
    size_t length = strspn(text, HEX_DIGITS);
    return length && !text[length] && length < sizeof(struct build_id);
}

static bool is_settled(const struct outbox *outbox, size_t backend, const char *build_id)
{
    return !backend_takes_symbols(&outbox->backends[backend]) ||
           has_mark(outbox, mark_name(&outbox->backends[backend], build_id));
}

static bool is_settled_everywhere(const struct outbox *outbox, const char *build_id)
{
    for (size_t i = 0; i < outbox->backend_count; i++)
        if (!is_settled(outbox, i, build_id))
            return false;
    return true;
}

static void list_files(const struct outbox *outbox, build_id_list *out)
{
    DIR *listing = list_folder(folder_of(outbox));
    if (!listing)
        return;
    for (const struct dirent *file; (file = readdir(listing));) {
        struct build_id id = {{0}};
        size_t length = strspn(file->d_name, HEX_DIGITS);
        if (length && length < sizeof id && strcmp(file->d_name + length, FILE_SUFFIX) == 0) {
            memcpy(id.hex, file->d_name, length);
            ARRAY_PUSH(*out, id);
        }
    }
    closedir(listing);
}

/* -1 if it is not queued. */
static int64_t queued_size(const struct outbox *outbox, const char *build_id)
{
    struct file_name name = file_name(build_id);
    struct stat status;
    return fstatat(folder_of(outbox), name.text, &status, AT_SYMLINK_NOFOLLOW) ? -1
                                                                               : status.st_size;
}

static bool has_room(const struct outbox *outbox)
{
    store_remove_stale(folder_of(outbox), ATOMIC_FILE_PREFIX, STORE_ABANDONED_AFTER);
    store_remove_stale(folder_of(outbox), FILE_SUFFIX, outbox->settings->spool.age);
    store_remove_stale(folder_of(outbox), MARK_SUFFIX, REMEMBERED_FOR);
    build_id_list files = {0};
    list_files(outbox, &files);
    int64_t total = 0;
    ARRAY_EACH (file, files)
        total += queued_size(outbox, file->hex);
    ARRAY_FREE(files);
    return total < QUEUE_DEPTH * outbox->settings->upload_size;
}

void symbol_queue_list(const struct outbox *outbox, size_t backend, build_id_list *out)
{
    build_id_list files = {0};
    list_files(outbox, &files);
    ARRAY_EACH (file, files)
        if (!is_settled(outbox, backend, file->hex))
            ARRAY_PUSH(*out, *file);
    ARRAY_FREE(files);
}

int symbol_queue_open(const struct outbox *outbox, const char *build_id)
{
    struct file_name name = file_name(build_id);
    return store_open_file(folder_of(outbox), name.text);
}

void symbol_queue_settle(const struct outbox *outbox, size_t backend, const char *build_id)
{
    leave_mark(outbox, mark_name(&outbox->backends[backend], build_id));
    struct file_name name = file_name(build_id);
    if (is_settled_everywhere(outbox, build_id))
        unlinkat(folder_of(outbox), name.text, 0);
}

bool outbox_takes_symbols(const struct outbox *outbox)
{
    for (size_t i = 0; i < outbox->backend_count; i++)
        if (backend_takes_symbols(&outbox->backends[i]))
            return true;
    return false;
}

bool outbox_wants_symbols(const struct outbox *outbox, const char *build_id)
{
    return is_build_id(build_id) && !is_settled_everywhere(outbox, build_id) &&
           !has_mark(outbox, declined_name(outbox, build_id)) &&
           queued_size(outbox, build_id) < 0 && has_room(outbox);
}

uint64_t outbox_symbols_limit(const struct outbox *outbox)
{
    return (uint64_t)outbox->settings->upload_size;
}

static bool fail_to_store(const struct outbox *outbox, struct error *error)
{
    return FAIL(error, "cannot store symbols in %s/%s: %s; make room there", outbox->state->path,
                outbox_folder_names[FOLDER_SYMBOLS], strerror(errno));
}

bool outbox_begin_symbols(struct outbox *outbox, struct atomic_file *file, struct error *error)
{
    return atomic_file_begin(file, folder_of(outbox), 0600) || fail_to_store(outbox, error);
}

bool outbox_commit_symbols(struct outbox *outbox, struct atomic_file *file, const char *build_id,
                           struct error *error)
{
    if (!is_build_id(build_id)) {
        atomic_file_abandon(file);
        return FAIL(error, "'%s' is not a build id", build_id);
    }
    off_t size = lseek(file->fd, 0, SEEK_END);
    if (size > outbox->settings->upload_size) {
        atomic_file_abandon(file);
        outbox_decline_symbols(outbox, build_id);
        return FAIL(error, "the symbols of %s take %" PRId64 " bytes; raise --upload-size",
                    build_id, (int64_t)size);
    }
    struct file_name name = file_name(build_id);
    return atomic_file_commit(file, name.text) || fail_to_store(outbox, error);
}

void outbox_decline_symbols(struct outbox *outbox, const char *build_id)
{
    if (is_build_id(build_id))
        leave_mark(outbox, declined_name(outbox, build_id));
}
