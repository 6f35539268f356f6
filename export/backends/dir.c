/* Files in a folder. This runs with the supervisor's privilege, so it only copies bytes. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "compat/file.h"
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

/* Opens a path below `parent`, which it closes, and makes the folders that are missing. */
static int make_folders(int parent, const char *path, int flags)
{
    AUTO_FREE char *copy = copy_string(path);
    for (char *rest = copy; rest && parent >= 0;) {
        const char *name = strsep(&rest, "/");
        if (!*name)
            continue;
        AUTO_CLOSE int above = parent;
        int cause = mkdirat(above, name, 0755) == 0 ? 0 : errno;
        parent = openat(above, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
        if (parent < 0 && errno == ENOENT && cause)
            errno = cause;
    }
    return parent;
}

static int open_root(const struct backend *backend)
{
    int fd = open(backend->url, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    return make_folders(open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC), backend->url, 0);
}

static enum outcome judge(struct courier *courier, bool written)
{
    if (written)
        return OUTCOME_TAKEN;
    error_set(&courier->error, "cannot write in %s: %s; check the folder and its disk",
              courier->backend->url, strerror(errno));
    return OUTCOME_UNAVAILABLE;
}

static enum outcome send_profile(struct courier *courier, const struct parcel *parcel)
{
    char name[ENTRY_NAME_SIZE];
    entry_plain_name(parcel->entry, name);
    AUTO_CLOSE int folder = open_root(courier->backend);
    return judge(courier,
                 folder >= 0 && write_file_atomically(folder, name, 0644, parcel->pprof->data,
                                                      parcel->pprof->size));
}

static bool copy_file(int from, int folder, const char *name)
{
    struct atomic_file copy;
    if (!atomic_file_begin(&copy, folder, 0644))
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

static enum outcome send_symbols(struct courier *courier, struct symbol_file *file)
{
    AUTO_FREE char *path = format_string("buildid/%s", file->build_id);
    /* Others may write in a shared folder, and must not steer us out of it. */
    AUTO_CLOSE int folder = make_folders(open_root(courier->backend), path, O_NOFOLLOW);
    return judge(courier, folder >= 0 && (faccessat(folder, "debuginfo", F_OK, 0) == 0 ||
                                          copy_file(file->fd, folder, "debuginfo")));
}

static enum outcome check(struct courier *courier)
{
    AUTO_CLOSE int folder = open_root(courier->backend);
    struct atomic_file file = {.fd = -1};
    bool has_begun = folder >= 0 && atomic_file_begin(&file, folder, 0600);
    atomic_file_abandon(&file);
    return judge(courier, has_begun);
}

const struct backend_kind dir_backend = {
    .name = "dir",
    .is_local = true,
    .configure = configure,
    .send = send_profile,
    .check = check,
    .send_symbols = send_symbols,
};
