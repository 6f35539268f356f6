#include "agent/privilege/output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "agent/privilege/places.h"
#include "compat/clock.h"
#include "compat/memory.h"

static bool explain(const char *path, int cause, struct error *error)
{
    return FAIL(error, "cannot write %s: %s; choose another place with -o", path,
                cause == ENXIO ? "nothing reads from it" : path_strerror(cause));
}

static bool begin_at(struct output *output, struct place *place, int64_t deadline)
{
    if (place->is_stream)
        return (output->file.fd = place_open_stream(place, deadline)) >= 0;
    output->name = copy_string(place->name);
    output->folder_fd = take_fd(&place->folder_fd);
    return atomic_file_begin(&output->file, output->folder_fd, 0600);
}

static bool begin(struct output *output, const char *path, struct folder_modes modes,
                  int64_t deadline, struct error *error)
{
    *output = (struct output){.path = copy_string(path), .folder_fd = -1, .file.fd = -1};
    struct place place = {.folder_fd = -1};
    bool has_begun = strcmp(path, "-") == 0
                         ? (output->file.fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0
                         : place_find(path, modes, &place) && begin_at(output, &place, deadline);
    close_fd(&place.folder_fd);
    return has_begun || explain(path, errno, error);
}

bool output_begin(struct output *output, const char *path, int64_t deadline, struct error *error)
{
    return begin(output, path, PRIVATE_FOLDERS, deadline, error);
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

bool output_write(const char *path, const struct buffer *bytes, struct error *error)
{
    struct output output;
    bool is_written =
        begin(&output, path, EXISTING_FOLDERS, NEVER, error) &&
        output_commit(&output, write_all(output.file.fd, bytes->data, bytes->size) ? 0 : errno,
                      error);
    output_close(&output);
    return is_written;
}

bool output_check(const char *path, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return !isatty(STDOUT_FILENO) ||
               FAIL(error, "a profile is not for a terminal; redirect stdout, or give -o a file");
    /* Opening a FIFO and closing it again would end its reader's input. */
    struct place place;
    bool is_stream = place_find(path, EXISTING_FOLDERS, &place) && place.is_stream;
    close_fd(&place.folder_fd);
    if (is_stream)
        return access(path, W_OK) == 0 || explain(path, errno, error);
    struct output trial;
    bool is_writable = begin(&trial, path, EXISTING_FOLDERS, NEVER, error);
    output_close(&trial);
    return is_writable;
}
