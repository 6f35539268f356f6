#include "agent/symbolizer/placeholder.h"

#include <inttypes.h>

#include "compat/text.h"

#define BEFORE_ADDRESS "+0x"

static void set_placeholder(struct profile *profile, uint32_t location, const char *name)
{
    profile_set_name(profile, location, name);
    profile->locations.items[location].is_placeholder = true;
}

static char *file_placeholder(const char *path)
{
    if (text_after(path, MAPPING_KERNEL))
        return copy_string("[kernel]");
    return *path == '[' ? copy_string(path) : format_string("[%s]", path_basename(path));
}

void name_after_file(struct profile *profile, uint32_t location, const char *path)
{
    AUTO_FREE char *name = file_placeholder(path);
    set_placeholder(profile, location, name);
}

bool is_placeholder_name(const char *name, const char *path)
{
    AUTO_FREE char *whole_file = file_placeholder(path);
    const char *rest = text_after(name, path_basename(path));
    return strcmp(name, whole_file) == 0 || (rest && text_after(rest, BEFORE_ADDRESS));
}

void name_after_function(struct profile *profile, uint32_t location, const char *path,
                         uint64_t start)
{
    AUTO_FREE char *name =
        format_string("%s" BEFORE_ADDRESS "%" PRIx64, path_basename(path), start);
    set_placeholder(profile, location, name);
}

void clear_flags_of_unnamed(struct profile *profile)
{
    ARRAY_EACH (location, profile->locations) {
        if (location->mapping == PROFILE_NONE || location->line_count)
            continue;
        struct profile_mapping *mapping = &profile->mappings.items[location->mapping];
        mapping->has_functions = mapping->has_filenames = mapping->has_line_numbers =
            mapping->has_inline_frames = false;
    }
}
