#include "agent/privilege/jit_file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <time.h>

#include "agent/privilege/paths.h"
#include "compat/file.h"
#include "compat/text.h"

/* The uptime comes in whole seconds. */
#define START_TOLERANCE 2

struct owner {
    pid_t pid, own_pid; /* ours for it, and its own; the second is 0 before Linux 4.1 */
    uid_t uid;
    struct task_stat stat;
};

bool is_jitdump_name(const char *file_name)
{
    return fnmatch("jit-[0-9]*.dump", file_name, 0) == 0;
}

static bool read_owner(int proc_fd, pid_t tid, struct owner *owner)
{
    struct task_status status;
    if (!proc_read_status(proc_fd, tid, &status))
        return false;
    *owner = (struct owner){status.tgid, status.innermost_tgid, status.fsuid};
    return proc_read_stat(proc_fd, owner->pid, &owner->stat);
}

static bool is_listed_as(int proc_fd, pid_t pid, const struct owner *owner)
{
    struct task_stat stat;
    return pid > 0 && proc_read_stat(proc_fd, pid, &stat) &&
           stat.started_at == owner->stat.started_at && strcmp(stat.name, owner->stat.name) == 0;
}

/* Looks for the process in its own /proc, by its name and the tick at which it began. Where twins
 * make that ambiguous, the result is 0. */
static pid_t find_own_pid(int root_fd, const struct owner *owner)
{
    AUTO_CLOSE int proc_fd =
        openat(root_fd, "proc", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct statfs kind;
    if (proc_fd < 0 || fstatfs(proc_fd, &kind) != 0 || kind.f_type != PROC_SUPER_MAGIC ||
        is_listed_as(proc_fd, owner->pid, owner))
        return owner->pid;
    pid_t found = 0;
    int matches = 0;
    DIR *listing = list_folder(proc_fd);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (is_listed_as(proc_fd, pid, owner) && matches++ == 0)
            found = pid;
    }
    if (listing)
        closedir(listing);
    return matches == 1 ? found : 0;
}

/* Anyone can plant a link of either kind in /tmp. A file that is older than the process was left by
 * an earlier one with that number. */
static bool is_its_own(int root_fd, const char *path, int fd, const struct owner *owner)
{
    struct stat file;
    struct stat named;
    struct sysinfo system;
    if (fstat(fd, &file) != 0 || fstatat(root_fd, path + 1, &named, AT_SYMLINK_NOFOLLOW) != 0 ||
        sysinfo(&system) != 0)
        return false;
    int64_t began = time(NULL) - system.uptime + owner->stat.started_at / sysconf(_SC_CLK_TCK);
    return file.st_uid == owner->uid && file.st_nlink == 1 && named.st_ino == file.st_ino &&
           named.st_dev == file.st_dev && file.st_mtime >= began - START_TOLERANCE;
}

int open_jit_file(int proc_fd, pid_t tid, const char *path)
{
    char text[48];
    snprintf(text, sizeof text, "%d/root", tid);
    AUTO_CLOSE int root_fd = openat(proc_fd, text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct owner owner;
    if (root_fd < 0 || !read_owner(proc_fd, tid, &owner))
        return -1;
    bool is_map = !path[0];
    if (is_map)
        snprintf(text, sizeof text, "/tmp/perf-%d.map",
                 owner.own_pid ? owner.own_pid : find_own_pid(root_fd, &owner));
    path = is_map ? text : path;
    errno = EACCES;
    if (!is_map && (path[0] != '/' || !is_jitdump_name(path_basename(path))))
        return -1;
    AUTO_CLOSE int fd = open_in_root(root_fd, path);
    if (fd < 0 || is_its_own(root_fd, path, fd, &owner))
        return take_fd(&fd);
    errno = EACCES;
    return -1;
}
