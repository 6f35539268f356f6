/* Files in a folder. This runs with the supervisor's privilege, for a shipper that has none, so it
 * only copies bytes. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "compat/file.h"
#include "compat/trusted_path.h"
#include "export/backends/backend.h"

#define COPY_SIZE (64 * KIB)

static bool configure(struct backend *backend, struct error *error)
{
    if (!*backend->url || strstr(backend->url, "://"))
        return FAIL(error, "dir needs the path of a folder; write dir=/PATH");
    AUTO_FREE char *here = backend->url[0] == '/' ? NULL : getcwd(NULL, 0);
    AUTO_FREE char *path = format_string("%s%s%s", here ? here : "", here ? "/" : "", backend->url);
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
        path[--length] = '\0';
    backend->url = backend_keep(backend, path);
    return true;
}

static int open_root(const struct backend *backend)
{
    return open_trusted_folder(AT_FDCWD, backend->url, PRIVATE_FOLDERS);
}

/* Files are private, unless our own folder says with its set-group-ID bit that it is a group's. */
static bool is_for_group(int folder)
{
    const mode_t bits = S_ISGID | S_IRGRP;
    struct stat status;
    return fstat(folder, &status) == 0 && is_trusted_user(status.st_uid) &&
           (status.st_mode & bits) == bits;
}

static mode_t file_mode_in(int folder)
{
    return is_for_group(folder) ? 0640 : 0600;
}

static enum outcome judge(struct sender *sender, bool written)
{
    if (written)
        return OUTCOME_TAKEN;
    error_set(&sender->error, "cannot write in %s: %s; check the folder and its disk",
              sender->backend->url, path_strerror(errno));
    return OUTCOME_UNAVAILABLE;
}

static enum outcome send_profile(struct sender *sender, const struct payload *payload)
{
    char name[ENTRY_NAME_SIZE];
    entry_plain_name(payload->entry, name);
    AUTO_CLOSE int folder = open_root(sender->backend);
    return judge(sender,
                 folder >= 0 && write_file_atomically(folder, name, file_mode_in(folder),
                                                      payload->pprof->data, payload->pprof->size));
}

static bool copy_file(int from, int folder, const char *name)
{
    struct atomic_file copy;
    if (!atomic_file_begin(&copy, folder, file_mode_in(folder)))
        return false;
    AUTO_FREE char *bytes = allocate(COPY_SIZE, 1);
    ssize_t got;
    while ((got = read(from, bytes, COPY_SIZE)) > 0 && write_all(copy.fd, bytes, (size_t)got))
        continue;
    if (got == 0)
        return atomic_file_commit(&copy, name);
    atomic_file_abandon(&copy);
    return false;
}

static enum outcome send_symbols(struct sender *sender, struct symbol_file *file)
{
    AUTO_FREE char *path = format_string("buildid/%s", file->build_id);
    AUTO_CLOSE int root = open_root(sender->backend);
    if (root < 0)
        return judge(sender, false);
    mode_t mode = is_for_group(root) ? 0750 : 0700;
    AUTO_CLOSE int folder = open_trusted_folder(root, path, (struct folder_modes){mode, mode});
    struct stat there;
    return judge(sender,
                 folder >= 0 && ((fstatat(folder, "debuginfo", &there, AT_SYMLINK_NOFOLLOW) == 0 &&
                                  S_ISREG(there.st_mode)) ||
                                 copy_file(file->fd, folder, "debuginfo")));
}

static enum outcome check(struct sender *sender)
{
    AUTO_CLOSE int folder = open_root(sender->backend);
    struct atomic_file file = {.fd = -1};
    bool has_begun = folder >= 0 && atomic_file_begin(&file, folder, 0600);
    atomic_file_abandon(&file);
    return judge(sender, has_begun);
}

const struct backend_kind dir_backend = {
    .name = "dir",
    .is_local = true,
    .configure = configure,
    .send = send_profile,
    .check = check,
    .send_symbols = send_symbols,
};
