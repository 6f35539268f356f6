#include "agent/report/inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "agent/shipping/outbox_parts.h"
#include "compat/text.h"
#include "export/store.h"

static bool is_profile_name(const char *name)
{
    static const char *const patterns[] = {"*.pb.gz",  "*.pb",       "*.pprof", "*.pprof.gz",
                                           "*.prof",   "*.prof.gz",  "*.pgo",   "*.jfr",
                                           "*.folded", "*.collapsed"};
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_PERIOD | FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct input *)a)->path, ((const struct input *)b)->path);
}

/* Returns how many were added. A spool holds a profile once for each backend, and it counts once.
 */
static size_t add_folder(struct inputs *inputs, const char *path, DIR *listing, int folder_fd)
{
    size_t first = inputs->files.count;
    struct string_table seen = {0};
    for (const struct dirent *file; (file = readdir(listing));) {
        if (!is_profile_name(file->d_name))
            continue;
        struct input input = {.folder_fd = folder_fd, .was_listed = true};
        struct entry entry;
        if (entry_parse(file->d_name, &entry)) {
            char name[ENTRY_NAME_SIZE];
            entry_plain_name(&entry, name);
            size_t known = string_table_count(&seen);
            if (string_table_add(&seen, name) < known)
                continue;
            input.span = span_of(
                &(struct profile){.time_ns = entry.time_ns, .duration_ns = entry.duration_ns});
            input.checksum = entry.checksum;
        }
        input.path = format_string("%s%s%s", path, *path_basename(path) ? "/" : "", file->d_name);
        ARRAY_PUSH(inputs->files, input);
    }
    closedir(listing);
    string_table_free(&seen);
    size_t count = inputs->files.count - first;
    if (count)
        qsort(inputs->files.items + first, count, sizeof(struct input), by_path);
    return count;
}

static char *history_path(const char *state_dir)
{
    return format_string("%s/%s", state_dir, outbox_folder_names[FOLDER_HISTORY]);
}

int history_open(const char *state_dir)
{
    AUTO_FREE char *path = history_path(state_dir);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool inputs_add(struct inputs *inputs, const char *path, struct error *error)
{
    DIR *listing = strcmp(path, "-") == 0 ? NULL : opendir(path);
    if (!listing) {
        ARRAY_PUSH(inputs->files, (struct input){copy_string(path), -1});
        return true;
    }
    AUTO_FREE char *history = history_path(path);
    if (access(history, F_OK) == 0) {
        closedir(listing);
        if (inputs->history_fd < 0)
            return inputs_add_history(inputs, path, error);
        listing = opendir(path = history);
        if (!listing)
            return FAIL(error, "cannot read the history in %s: %s; run this as the agent's user",
                        path, strerror(errno));
    }
    return add_folder(inputs, path, listing, -1) ||
           FAIL(error,
                "%s holds no *.pb.gz, *.pb, *.pprof, *.prof, *.jfr or *.folded; name the files "
                "themselves",
                path);
}

bool inputs_add_history(struct inputs *inputs, const char *state_dir, struct error *error)
{
    AUTO_FREE char *path = history_path(state_dir);
    inputs->history_fd = history_open(state_dir);
    DIR *listing = inputs->history_fd < 0 ? NULL : list_folder(inputs->history_fd);
    if (!listing && errno != ENOENT)
        return FAIL(error, "cannot read the history in %s: %s; run this as the agent's user", path,
                    strerror(errno));
    return (listing && add_folder(inputs, path, listing, inputs->history_fd)) ||
           FAIL(error,
                "there is no history in %s; name a file or folder%s, or let oldflame run keep one, "
                "as it does with no backend and no -o",
                path, geteuid() ? ", use sudo for the service's history" : "");
}

void inputs_free(struct inputs *inputs)
{
    ARRAY_EACH (input, inputs->files)
        free(input->path);
    ARRAY_FREE(inputs->files);
    close_fd(&inputs->history_fd);
}

int input_open(const struct input *input)
{
    if (input->folder_fd >= 0)
        return store_open_file(input->folder_fd, path_basename(input->path));
    if (strcmp(input->path, "-") == 0)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    /* A FIFO that lies in a folder would be waited on for ever. */
    struct stat status;
    if (input->was_listed && stat(input->path, &status) == 0 && !S_ISREG(status.st_mode)) {
        errno = ENOENT;
        return -1;
    }
    return open(input->path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
}
