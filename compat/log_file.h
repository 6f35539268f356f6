/* The file in memory through which a library in a user's program tells things to the agent. */
#pragma once

#include <stdio.h>
#include <sys/resource.h>

#include "compat/base.h"
#include "compat/namespaces.h"
#include "compat/syscalls.h"

struct log_file {
    int fd;             /* the agent's way in, where it may not use map_files */
    bool is_in_dev_shm; /* which can be full */
    struct stat status;
};

static inline int log_file_above_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    /* A program that lacks a standard stream must not print into the log. */
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

/* Its name shows in /proc/PID/maps. `fd` is -1 on failure. */
static inline bool log_file_create(struct log_file *file, const char *name, size_t size)
{
    char path[64];
    int fd = sys_memfd_create(name);
    file->is_in_dev_shm = fd < 0;
    if (fd < 0 && snprintf(path, sizeof path, "/dev/shm/%s-XXXXXX", name) > 0 &&
        (fd = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    file->fd = log_file_above_streams(fd);
    /* Passing the limit on file size raises a signal. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < size ||
        ftruncate(file->fd, (off_t)size) != 0 || fstat(file->fd, &file->status) != 0)
        close_fd(&file->fd);
    return file->fd >= 0;
}

/* The program may have closed our descriptor, and used the number again. */
static inline void log_file_close(struct log_file *file)
{
    struct stat now;
    if (fstat(file->fd, &now) == 0 && now.st_ino == file->status.st_ino &&
        now.st_dev == file->status.st_dev)
        close(file->fd);
    file->fd = -1;
}

/* Whether a mapping's path is that of such a file. */
static inline bool log_file_is_at(const char *path, const char *name)
{
    const char *base = strncmp(path, "/memfd:", 7) == 0 ? path + 7 : strstr(path, "/shm/");
    return base && strncmp(*base == '/' ? base + 5 : base, name, strlen(name)) == 0;
}
