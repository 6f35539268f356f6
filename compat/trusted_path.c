#include "compat/trusted_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/vfs.h>

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/memory.h"

/* No local file system gives this errno. */
#define UNTRUSTED_LINK ENOLINK
#define PROC_SUPER_MAGIC 0x9fa0

const char *path_strerror(int cause)
{
    return cause == UNTRUSTED_LINK ? "Permission denied (another user's link is on the path)"
                                   : strerror(cause);
}

/* In a user namespace, root's files show some other owner. */
bool is_trusted_user(uid_t user)
{
    struct stat top;
    return user == 0 || user == geteuid() || (stat("/", &top) == 0 && user == top.st_uid);
}

/* Without fs.protected_hardlinks, which RHEL 6 lacks, anyone can give root's link a second name. */
bool is_trusted_link(int folder_fd, const struct stat *link)
{
    struct stat folder;
    return is_trusted_user(link->st_uid) &&
           (link->st_nlink == 1 ||
            (fstatat(folder_fd, ".", &folder, 0) == 0 && is_trusted_user(folder.st_uid) &&
             !(folder.st_mode & (S_IWGRP | S_IWOTH))));
}

/* The folder's owner could swap a link while we read it. Swapping it back changes its ctime. */
bool read_unchanged_link(int folder_fd, const char *name, const struct stat *link, char *target)
{
    ssize_t length = readlinkat(folder_fd, name, target, PATH_MAX - 1);
    struct stat now;
    if (length < 0 || fstatat(folder_fd, name, &now, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    target[length] = '\0';
    errno = UNTRUSTED_LINK;
    return now.st_ino == link->st_ino && timespec_ns(now.st_ctim) == timespec_ns(link->st_ctim);
}

bool is_in_procfs(int folder_fd)
{
    /* Before Linux 3.12, fstatfs refuses an O_PATH descriptor. */
    AUTO_CLOSE int fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs system;
    return fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static int refuse(int cause)
{
    errno = cause;
    return -1;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_LINKS bounds the depth */
static int walk(int from, const char *path, struct folder_modes modes, int *links_left);

/* The kernel would also follow the links that this link's text leads through, whoever made them. */
static int follow_link(int folder_fd, const char *name, struct folder_modes modes, int *links_left)
{
    struct stat link;
    if (fstatat(folder_fd, name, &link, AT_SYMLINK_NOFOLLOW) != 0)
        return -1;
    if (!S_ISLNK(link.st_mode) || --*links_left < 0)
        return refuse(S_ISLNK(link.st_mode) ? ELOOP : ENOTDIR);
    bool is_trusted = is_trusted_link(folder_fd, &link);
    if (!is_trusted && geteuid() == 0)
        return refuse(UNTRUSTED_LINK);
    if (is_trusted && is_in_procfs(folder_fd))
        return openat(folder_fd, name, FOR_LOOKUP);
    AUTO_FREE char *target = allocate(PATH_MAX, 1);
    if (!read_unchanged_link(folder_fd, name, &link, target))
        return -1;
    AUTO_CLOSE int fd = walk(folder_fd, target, is_trusted ? modes : EXISTING_FOLDERS, links_left);
    struct stat reached;
    if (fd < 0 || fstatat(fd, ".", &reached, 0) != 0)
        return -1;
    return is_trusted || reached.st_uid == link.st_uid ? take_fd(&fd) : refuse(UNTRUSTED_LINK);
}

static int open_subfolder(int folder_fd, const char *name, struct folder_modes modes,
                          int *links_left)
{
    int fd = openat(folder_fd, name, FOR_LOOKUP | O_NOFOLLOW);
    if (fd < 0 && errno == ENOENT && modes.last && make_folder(folder_fd, name, modes.last))
        fd = openat(folder_fd, name, FOR_LOOKUP | O_NOFOLLOW);
    if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
        return follow_link(folder_fd, name, modes, links_left);
    return fd;
}

static int walk(int from, const char *path, struct folder_modes modes, int *links_left)
{
    const struct folder_modes for_parent = {modes.parents, modes.parents};
    AUTO_FREE char *copy = copy_string(path);
    int folder = openat(from, *path == '/' ? "/" : ".", FOR_LOOKUP);
    for (char *rest = copy; rest && folder >= 0;) {
        const char *name = strsep(&rest, "/");
        if (!*name)
            continue;
        bool is_last = !rest || !rest[strspn(rest, "/")];
        AUTO_CLOSE int above = folder;
        folder = open_subfolder(above, name, is_last ? modes : for_parent, links_left);
    }
    return folder;
}

/* NOLINTEND(misc-no-recursion) */

int open_trusted_folder(int from, const char *path, struct folder_modes modes)
{
    int links_left = MAX_LINKS;
    AUTO_CLOSE int folder = walk(from, path, modes, &links_left);
    return folder < 0 ? -1 : openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}
