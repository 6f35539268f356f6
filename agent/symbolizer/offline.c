#include "agent/symbolizer/offline.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "agent/symbolizer/binary.h"
#include "agent/symbolizer/placeholder.h"
#include "compat/channel.h"
#include "compat/clock.h"
#include "compat/text.h"
#include "symbolize/elf_file.h"

struct offline {
    const struct profile *profile;
    int channel;
    struct invoker invoker;
};

static int open_elf(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    char magic[SELFMAG];
    bool is_elf = status.st_size > SELFMAG && pread(fd, magic, SELFMAG, 0) == SELFMAG &&
                  memcmp(magic, ELFMAG, SELFMAG) == 0;
    return is_elf ? take_fd(&fd) : -1;
}

/* Each request brings its own channel for the reply, so a killed asker leaves nothing behind. */
void offline_serve_files(int channel)
{
    char path[PATH_MAX + 1];
    int reply;
    for (ssize_t size; (size = channel_receive(channel, path, PATH_MAX, &reply)) > 0;) {
        path[size] = '\0';
        AUTO_CLOSE int fd = open_elf(path);
        channel_send(reply, "", 1, fd);
        close_fd(&reply);
    }
}

static int open_host(void *context, const char *path)
{
    const struct offline *offline = context;
    int ends[2], fd = -1;
    if (*path != '/' || strlen(path) >= PATH_MAX || !channel_create(ends))
        return -1;
    channel_send(offline->channel, path, strlen(path), ends[1]);
    close(ends[1]);
    channel_receive(ends[0], &(char){0}, 1, &fd);
    close(ends[0]);
    return fd;
}

static int open_near(void *context, uint32_t mapping, const char *path)
{
    (void)mapping;
    return open_host(context, path);
}

/* The file at the recorded path, if its build id shows that it is the same one. */
static int open_mapped(void *context, uint32_t position)
{
    const struct offline *offline = context;
    const struct profile *profile = offline->profile;
    const struct profile_mapping *mapping = &profile->mappings.items[position];
    const char *path = profile_text(profile, mapping->filename);
    AUTO_ELF_FILE struct elf_file file = {0};
    bool is_same = elf_file_open_unmapped(&file, open_host(context, path)) &&
                   strcmp(file.build_id, profile_text(profile, mapping->build_id)) == 0 &&
                   cannot_be_planted(offline->invoker, file.fd, path);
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

bool offline_lacks_name(const struct profile *profile, const struct profile_location *location)
{
    if (location->mapping == PROFILE_NONE)
        return false;
    const char *path = profile_text(profile, profile->mappings.items[location->mapping].filename);
    return !location->line_count || is_placeholder_name(name_of(profile, location), path);
}

/* Locations that must stay as they are lose their mapping while symbolizer_name_profile runs, which
 * makes it skip them. Those that it cannot place in a function are restored too, so that another
 * attempt, or a server, can still name it. */
void offline_name(struct symbolizer *symbolizer, struct profile *profile, int channel)
{
    size_t count = profile->locations.count;
    AUTO_FREE struct profile_location *before = allocate(count, sizeof *before);
    for (size_t i = 0; i < count; i++) {
        struct profile_location *location = &profile->locations.items[i];
        before[i] = *location;
        if (offline_lacks_name(profile, location) &&
            can_name(profile, &profile->mappings.items[location->mapping]))
            location->line_count = 0;
        else
            location->mapping = PROFILE_NONE;
    }
    const struct symbolizer_files files = {&(struct offline){profile, channel, symbolizer->invoker},
                                           open_mapped, open_near, open_host};
    struct symbolizer_tally tally = {0};
    symbolizer_name_profile(symbolizer, profile, &files, NEVER, &tally);
    for (size_t i = 0; i < count; i++) {
        struct profile_location *location = &profile->locations.items[i];
        if (location->mapping == PROFILE_NONE ||
            (location->is_placeholder && *name_of(profile, location) == '['))
            *location = before[i];
    }
    clear_flags_of_unnamed(profile);
}
