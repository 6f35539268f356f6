#include "agent/commands/symbolize.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/exit_status.h"
#include "agent/naming/fetcher.h"
#include "agent/naming/placeholder.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/log.h"
#include "compat/text.h"
#include "export/pprof.h"

/* A debug file is downloaded after the first, and the dwz file that it names after the second. */
#define MAX_ROUNDS 3

static int open_regular(void *context, const char *path)
{
    (void)context;
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static int open_near(void *context, uint32_t mapping, const char *path)
{
    (void)mapping;
    return open_regular(context, path);
}

/* The file at the recorded path, if its build id shows that it is the same one. */
static int open_mapped(void *context, uint32_t position)
{
    const struct profile *profile = context;
    const struct profile_mapping *mapping = &profile->mappings.items[position];
    const char *path = profile_text(profile, mapping->filename);
    AUTO_ELF_FILE struct elf_file file = {0};
    bool is_same = *path == '/' && elf_file_open_unmapped(&file, open_regular(NULL, path)) &&
                   strcmp(file.build_id, profile_text(profile, mapping->build_id)) == 0;
    return is_same ? take_fd(&file.fd) : -1;
}

/* Only ELF virtual addresses mean the same here as where they were sampled. */
static bool can_name(const struct profile *profile, const struct profile_mapping *mapping)
{
    return mapping->build_id && !mapping->memory_start && !mapping->file_offset &&
           !text_after(profile_text(profile, mapping->filename), MAPPING_KERNEL);
}

static const char *name_of(const struct profile *profile, const struct profile_location *location)
{
    uint32_t function = profile->lines.items[location->first_line].function;
    return profile_text(profile, profile->functions.items[function].name);
}

static bool lacks_name(const struct profile *profile, const struct profile_location *location)
{
    if (location->mapping == PROFILE_NONE)
        return false;
    const char *path = profile_text(profile, profile->mappings.items[location->mapping].filename);
    return !location->line_count || is_placeholder_name(name_of(profile, location), path);
}

/* Shows the namer only what it may name. What it cannot place in a function goes back to how it
 * was, so that another attempt, or a server, can still name it. */
static void name_what_is_unnamed(struct naming *naming, struct profile *profile)
{
    size_t count = profile->locations.count;
    AUTO_FREE struct profile_location *before = allocate(count, sizeof *before);
    for (size_t i = 0; i < count; i++) {
        struct profile_location *location = &profile->locations.items[i];
        before[i] = *location;
        if (lacks_name(profile, location) &&
            can_name(profile, &profile->mappings.items[location->mapping]))
            location->line_count = 0;
        else
            location->mapping = PROFILE_NONE;
    }
    const struct naming_files files = {profile, open_mapped, open_near, open_regular};
    struct naming_tally tally = {0};
    naming_name(naming, profile, &files, NEVER, &tally);
    for (size_t i = 0; i < count; i++) {
        struct profile_location *location = &profile->locations.items[i];
        if (location->mapping == PROFILE_NONE ||
            (location->is_placeholder && *name_of(profile, location) == '['))
            *location = before[i];
    }
    clear_flags_of_unnamed(profile);
}

static bool download_missing(struct naming *naming)
{
    pid_t fetcher = naming_start_fetcher(naming);
    return fetcher && TEMP_FAILURE_RETRY(waitpid(fetcher, NULL, 0)) == fetcher;
}

/* Each round starts afresh, since a download can improve on names that were found. */
static bool symbolize(struct naming *naming, const struct buffer *input, struct profile *profile,
                      struct error *error)
{
    for (int round = 1;; round++) {
        if (!pprof_decode(input->data, input->size, profile, error))
            return false;
        ARRAY_EACH (mapping, profile->mappings)
            if (round == 1)
                fetcher_forget_miss(naming, profile_text(profile, mapping->build_id));
        name_what_is_unnamed(naming, profile);
        if (round == MAX_ROUNDS || !download_missing(naming))
            return true;
        profile_free(profile);
    }
}

static void report_unnamed(struct profile *profile)
{
    AUTO_FREE size_t *counts = allocate(profile->mappings.count, sizeof *counts);
    size_t total = 0, worst = 0;
    ARRAY_EACH (location, profile->locations) {
        if (!lacks_name(profile, location))
            continue;
        total++;
        if (++counts[location->mapping] > counts[worst])
            worst = location->mapping;
    }
    if (!total)
        return;
    const struct profile_mapping *mapping = &profile->mappings.items[worst];
    log_note("%zu of %zu addresses have no name, %zu of them in %s (build id %s); give its debug "
             "file with --debug-dir or --debuginfod",
             total, profile->locations.count, counts[worst],
             profile_text(profile, mapping->filename),
             mapping->build_id ? profile_text(profile, mapping->build_id) : "unknown");
}

static bool read_input(const char *path, struct buffer *bytes, struct error *error)
{
    bool is_read = strcmp(path, "-") == 0 ? read_all(STDIN_FILENO, PPROF_MAX_SIZE, bytes)
                                          : read_file(AT_FDCWD, path, PPROF_MAX_SIZE, bytes);
    return is_read || FAIL(error, "%s; name a profile that oldflame wrote", strerror(errno));
}

static bool write_output(const char *path, const struct profile *profile)
{
    AUTO_BUFFER struct buffer bytes = {0};
    pprof_encode(profile, &bytes);
    if (strcmp(path, "-") == 0)
        return write_all(STDOUT_FILENO, bytes.data, bytes.size);
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        AUTO_CLOSE int device = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        return device >= 0 && write_all(device, bytes.data, bytes.size);
    }
    AUTO_FREE char *folder = path_beside(path, ".");
    AUTO_CLOSE int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder_fd >= 0 &&
           write_file_atomically(folder_fd, path_basename(path), 0600, bytes.data, bytes.size);
}

int command_symbolize(const struct naming_settings *settings, const struct state *state,
                      const char *input, const char *output)
{
    output = output ? output : input;
    if (strcmp(output, "-") == 0 && isatty(STDOUT_FILENO)) {
        log_warning("a profile is not for a terminal; name a file with -o");
        return STATUS_USAGE;
    }
    struct naming_settings local = *settings;
    local.mode = SYMBOLIZE_LOCAL;
    local.upload_symbols = false;
    struct naming *naming = naming_open(&local, state, NULL);
    AUTO_BUFFER struct buffer bytes = {0};
    struct profile profile = {0};
    struct error error;
    int status = STATUS_FAILED;
    if (!read_input(input, &bytes, &error) || !symbolize(naming, &bytes, &profile, &error)) {
        log_warning("cannot read %s: %s", input, error.text);
    } else if (!write_output(output, &profile)) {
        log_warning("cannot write %s: %s; name another file with -o", output, strerror(errno));
    } else {
        report_unnamed(&profile);
        status = STATUS_DONE;
    }
    naming_follow_up(naming, &profile, NULL);
    naming_close(naming);
    profile_free(&profile);
    return status;
}
