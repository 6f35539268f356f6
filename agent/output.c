#include "agent/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "compat/memory.h"
#include "compat/text.h"

static bool explain(const char *path, int cause, struct error *error)
{
    return FAIL(error, "cannot write %s: %s; choose another place with -o", path, strerror(cause));
}

/* In a folder such as /tmp, another user's link or FIFO must be replaced and not followed. */
static bool is_ours_to_follow(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && (status.st_uid == 0 || status.st_uid == geteuid());
}

static bool is_stream(const char *path)
{
    struct stat status;
    return strcmp(path, "-") == 0 || (is_ours_to_follow(path) && stat(path, &status) == 0 &&
                                      !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

static bool begin_file(struct output *output)
{
    AUTO_FREE char *resolved =
        is_ours_to_follow(output->path) ? realpath(output->path, NULL) : NULL;
    AUTO_FREE char *path = copy_string(resolved ? resolved : output->path);
    output->name = copy_string(path_basename(path));
    output->folder_fd = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (output->folder_fd < 0)
        return false;
    struct stat status;
    bool exists = fstatat(output->folder_fd, output->name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (!output->name[0] || (exists && S_ISDIR(status.st_mode))) {
        errno = EISDIR;
        return false;
    }
    return (exists || errno == ENOENT) && atomic_file_begin(&output->file, output->folder_fd, 0600);
}

bool output_begin(struct output *output, const char *path, struct error *error)
{
    *output = (struct output){.path = copy_string(path), .folder_fd = -1, .file.fd = -1};
    if (!is_stream(path))
        return begin_file(output) || explain(path, errno, error);
    output->file.fd = strcmp(path, "-") == 0 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                             : open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    return output->file.fd >= 0 || explain(path, errno, error);
}

bool output_commit(struct output *output, int cause, struct error *error)
{
    if (!cause && output->folder_fd >= 0 && !atomic_file_commit(&output->file, output->name))
        cause = errno;
    return !cause || explain(output->path, cause, error);
}

void output_close(struct output *output)
{
    if (!output->path)
        return;
    if (output->folder_fd >= 0)
        atomic_file_abandon(&output->file);
    close_fd(&output->file.fd);
    close_fd(&output->folder_fd);
    free(output->path);
    free(output->name);
    output->path = NULL;
}

bool output_check(const char *path, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return !isatty(STDOUT_FILENO) ||
               FAIL(error, "a profile is not for a terminal; redirect stdout, or give -o a file");
    /* Opening a FIFO and closing it again would end its reader's input. */
    if (is_stream(path))
        return access(path, W_OK) == 0 || explain(path, errno, error);
    struct output trial;
    bool is_writable = output_begin(&trial, path, error);
    output_close(&trial);
    return is_writable;
}
