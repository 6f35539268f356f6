#include "compat/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "compat/memory.h"
#include "compat/random.h"
#include "compat/syscalls.h"

#define LOCK_ATTEMPTS 200
#define LOCK_PAUSE_US 5000

bool write_all(int fd, const void *bytes, size_t size)
{
    for (const char *at = bytes; size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, size));
        if (written < 0)
            return false;
        at += written;
        size -= (size_t)written;
    }
    return true;
}

bool read_all(int fd, size_t limit, struct buffer *out)
{
    for (size_t total = 0; total <= limit;) {
        size_t chunk = MIN(MAX(total, 4 * KIB), MIB);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, chunk), chunk));
        buffer_commit(out, got > 0 ? (size_t)got : 0);
        if (got <= 0)
            return got == 0;
        total += (size_t)got;
    }
    errno = EFBIG;
    return false;
}

bool read_file(int folder_fd, const char *path, size_t limit, struct buffer *out)
{
    AUTO_CLOSE int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd >= 0 && read_all(fd, limit, out);
}

long read_number(const char *path, long otherwise)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!read_file(AT_FDCWD, path, KIB, &text))
        return otherwise;
    char *end;
    long number = strtol(text.data, &end, 10);
    return end == text.data ? otherwise : number;
}

bool lock_briefly(int fd)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++, usleep(LOCK_PAUSE_US)) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return true;
        if (errno != EWOULDBLOCK)
            break;
    }
    return false;
}

bool is_same_file(int a, int b)
{
    struct stat first;
    struct stat second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool make_folder(int folder_fd, const char *name, mode_t mode)
{
    mode_t mask = umask(0);
    bool is_there = mkdirat(folder_fd, name, mode) == 0 || errno == EEXIST;
    umask(mask);
    return is_there;
}

DIR *list_folder(int folder_fd)
{
    int fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing && errno == ENOMEM)
        out_of_memory();
    if (!listing)
        close_fd(&fd);
    return listing;
}

int open_anonymous_file(void)
{
    int fd = sys_memfd_create("oldflame");
    if (fd >= 0)
        return fd;
    char path[] = "/tmp/" ATOMIC_FILE_PREFIX "XXXXXX";
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

bool atomic_file_begin(struct atomic_file *file, int folder_fd, mode_t mode)
{
    file->folder_fd = folder_fd;
    snprintf(file->temporary_name, sizeof file->temporary_name, ATOMIC_FILE_PREFIX "%016" PRIx64,
             random_below(UINT64_MAX));
    file->fd = openat(folder_fd, file->temporary_name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    /* The umask must not decide. File systems without modes refuse, which does no harm. */
    if (file->fd >= 0)
        fchmod(file->fd, mode);
    return file->fd >= 0;
}

bool atomic_file_commit(struct atomic_file *file, const char *name)
{
    if (fsync(file->fd) != 0 ||
        renameat(file->folder_fd, file->temporary_name, file->folder_fd, name) != 0) {
        atomic_file_abandon(file);
        return false;
    }
    close_fd(&file->fd);
    /* Makes the name last. The file is in place whether or not this works. */
    fsync(file->folder_fd);
    return true;
}

void atomic_file_abandon(struct atomic_file *file)
{
    int cause = errno;
    if (file->fd >= 0)
        unlinkat(file->folder_fd, file->temporary_name, 0);
    close_fd(&file->fd);
    errno = cause;
}

bool write_file_atomically(int folder_fd, const char *name, mode_t mode, const void *bytes,
                           size_t size)
{
    struct atomic_file file;
    if (!atomic_file_begin(&file, folder_fd, mode))
        return false;
    if (write_all(file.fd, bytes, size))
        return atomic_file_commit(&file, name);
    atomic_file_abandon(&file);
    return false;
}
