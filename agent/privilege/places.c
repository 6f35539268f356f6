#include "agent/privilege/places.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/vfs.h>

#include "agent/privilege/paths.h"
#include "compat/clock.h"
#include "compat/memory.h"
#include "compat/text.h"

/* In a user namespace, root's files show some other owner. */
static bool is_trusted(uid_t owner)
{
    struct stat top;
    return owner == 0 || owner == geteuid() || (stat("/", &top) == 0 && owner == top.st_uid);
}

/* The folder's owner could swap a link while we follow it. Swapping it back changes its ctime. */
static bool is_unchanged(int folder_fd, const char *name, const struct stat *before)
{
    struct stat now;
    errno = EACCES;
    return fstatat(folder_fd, name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
           now.st_ino == before->st_ino && timespec_ns(now.st_ctim) == timespec_ns(before->st_ctim);
}

static int open_subfolder(int folder_fd, const char *name)
{
    struct stat link;
    struct stat target;
    if (fstatat(folder_fd, name, &link, AT_SYMLINK_NOFOLLOW) != 0)
        return -1;
    if (!S_ISLNK(link.st_mode))
        return openat(folder_fd, name, FOR_LOOKUP | O_NOFOLLOW);
    AUTO_CLOSE int fd = openat(folder_fd, name, FOR_LOOKUP);
    if (fd < 0 || fstat(fd, &target) != 0 || !is_unchanged(folder_fd, name, &link))
        return -1;
    return is_trusted(link.st_uid) || target.st_uid == link.st_uid ? take_fd(&fd) : -1;
}

static int walk(int from, const char *path, mode_t mode)
{
    AUTO_FREE char *copy = copy_string(path);
    AUTO_CLOSE int folder = openat(from, *path == '/' ? "/" : ".", FOR_LOOKUP);
    for (char *rest = copy; rest && folder >= 0;) {
        const char *name = strsep(&rest, "/");
        if (!*name)
            continue;
        bool is_last = !rest || !rest[strspn(rest, "/")];
        int cause = mode && mkdirat(folder, name, is_last ? mode : 0755) != 0 ? errno : ENOENT;
        AUTO_CLOSE int above = folder;
        folder = open_subfolder(above, name);
        if (folder < 0 && errno == ENOENT)
            errno = cause;
    }
    return folder < 0 ? -1 : openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int open_trusted_folder(const char *path, mode_t mode)
{
    return walk(AT_FDCWD, path, mode);
}

/* Leaves status.st_mode 0 if nothing is there yet. */
static bool move_to(struct place *place, char *path)
{
    char *name = path + (path_basename(path) - path);
    if (!*name || strlen(name) >= sizeof place->name) {
        errno = *name ? ENAMETOOLONG : EISDIR;
        return false;
    }
    text_copy(place->name, sizeof place->name, name);
    *name = '\0';
    AUTO_CLOSE int from = place->folder_fd;
    place->folder_fd = walk(from < 0 ? AT_FDCWD : from, path, 0);
    place->status.st_mode = 0;
    return place->folder_fd >= 0 &&
           (fstatat(place->folder_fd, place->name, &place->status, AT_SYMLINK_NOFOLLOW) == 0 ||
            errno == ENOENT);
}

/* As /dev/stdout does. The text of such a link is no path. */
static bool leads_to_open_stream(const struct place *place)
{
    const long proc_magic = 0x9fa0;
    struct statfs system;
    struct stat target;
    return fstatfs(place->folder_fd, &system) == 0 && system.f_type == proc_magic &&
           fstatat(place->folder_fd, place->name, &target, 0) == 0 && !S_ISREG(target.st_mode);
}

bool place_find(const char *path, struct place *place)
{
    *place = (struct place){.folder_fd = -1};
    const struct stat *status = &place->status;
    char next[PATH_MAX];
    text_copy(next, sizeof next, path);
    for (int links = 0; links < MAX_LINKS; links++) {
        if (!move_to(place, next))
            return false;
        bool is_ours = is_trusted(status->st_uid);
        bool follows = S_ISLNK(status->st_mode) && is_ours;
        place->is_stream = S_ISCHR(status->st_mode) || (S_ISFIFO(status->st_mode) && is_ours) ||
                           (follows && leads_to_open_stream(place));
        errno = EISDIR;
        if (!follows || place->is_stream)
            return !S_ISDIR(status->st_mode);
        memset(next, 0, sizeof next);
        if (readlinkat(place->folder_fd, place->name, next, sizeof next - 1) < 0 ||
            !is_unchanged(place->folder_fd, place->name, status))
            return false;
    }
    errno = ELOOP;
    return false;
}

int place_open_stream(const struct place *place)
{
    bool is_link = S_ISLNK(place->status.st_mode);
    AUTO_CLOSE int fd = openat(place->folder_fd, place->name,
                               O_WRONLY | O_NOCTTY | O_CLOEXEC | (is_link ? 0 : O_NOFOLLOW));
    struct stat opened;
    if (fd < 0 || fstat(fd, &opened) != 0)
        return -1;
    errno = EACCES;
    return is_link || opened.st_ino == place->status.st_ino ? take_fd(&fd) : -1;
}
