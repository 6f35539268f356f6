#include "agent/privilege/paths.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "agent/privilege/worker.h"
#include "compat/channel.h"
#include "compat/file.h"
#include "compat/text.h"

static int refuse(int cause)
{
    errno = cause;
    return -1;
}

/* Looks first, since merely opening a device can act on it. */
static int open_checked(int folder_fd, const char *path, bool follows_links)
{
    struct stat status;
    if (fstatat(folder_fd, path, &status, follows_links ? 0 : AT_SYMLINK_NOFOLLOW) != 0)
        return -1;
    if (!S_ISREG(status.st_mode))
        return refuse(EINVAL);
    int flags = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | (follows_links ? 0 : O_NOFOLLOW);
    AUTO_CLOSE int fd = openat(folder_fd, path, flags);
    if (fd < 0)
        return -1;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? take_fd(&fd) : refuse(EINVAL);
}

int open_regular(int folder_fd, const char *path)
{
    return open_checked(folder_fd, path, true);
}

static bool enter(int *folder, int from, const char *name)
{
    int next = openat(from, name, FOR_LOOKUP | O_NOFOLLOW);
    close_fd(folder);
    *folder = next;
    return next >= 0;
}

int open_in_root(int root_fd, const char *path)
{
    char remaining[PATH_MAX];
    char target[PATH_MAX];
    text_copy(remaining, sizeof remaining, path);
    AUTO_CLOSE int folder = -1;
    if (!enter(&folder, root_fd, "."))
        return -1;
    char *rest = remaining;
    for (int links = 0; rest;) {
        const char *name = strsep(&rest, "/");
        if (!*name || (strcmp(name, "..") == 0 && is_same_file(folder, root_fd)))
            continue;
        ssize_t length = readlinkat(folder, name, target, sizeof target);
        if (length < 0 && !rest)
            return open_checked(folder, name, false);
        if (length < 0) {
            if (!enter(&folder, folder, name))
                return -1;
            continue;
        }
        size_t room = sizeof target - (size_t)length;
        if (++links > MAX_LINKS || (size_t)snprintf(target + length, room, "%s%s", rest ? "/" : "",
                                                    rest ? rest : "") >= room)
            return refuse(ELOOP);
        if (target[0] == '/' && !enter(&folder, root_fd, "."))
            return -1;
        text_copy(remaining, sizeof remaining, target);
        rest = remaining;
    }
    return refuse(EISDIR);
}

int only_with_magic(int fd, const char magic[MAGIC_SIZE])
{
    char start[MAGIC_SIZE];
    if (fd < 0 ||
        (pread(fd, start, MAGIC_SIZE, 0) == MAGIC_SIZE && memcmp(start, magic, MAGIC_SIZE) == 0))
        return fd;
    close(fd);
    return refuse(ENOEXEC);
}

int only_elf(int fd)
{
    return only_with_magic(fd, ELFMAG);
}

static bool numbers_us_rightly(int proc_fd)
{
    char self[32] = "";
    return readlinkat(proc_fd, "self", self, sizeof self - 1) > 0 &&
           strtol(self, NULL, 10) == getpid();
}

static int send_private_proc(void *channel)
{
    if (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0)
        channel_send(*(int *)channel, "", 1, open("/proc", O_RDONLY | O_DIRECTORY));
    return 0;
}

/* A child mounts it in a namespace of its own; the descriptor outlives both. */
static int mount_private_proc(void)
{
    int ends[2];
    if (!channel_create(ends))
        return -1;
    const struct worker_job job = {"oldflame-proc", .fds = &ends[1], .fd_count = 1,
                                   .run = send_private_proc};
    pid_t child = worker_start(&job, &ends[1]);
    close(ends[1]);
    int fd;
    char byte;
    channel_receive(ends[0], &byte, 1, &fd);
    close(ends[0]);
    if (child > 0)
        worker_wait(child);
    return fd;
}

int open_proc(struct error *error)
{
    AUTO_CLOSE int usual = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (usual >= 0 && numbers_us_rightly(usual))
        return take_fd(&usual);
    int fd = access("/proc/self", F_OK) == 0 ? mount_private_proc() : -1;
    if (fd < 0)
        error_set(error, "/proc is missing or belongs to another PID namespace; mount it afresh, "
                         "as unshare --mount-proc does");
    return fd;
}
