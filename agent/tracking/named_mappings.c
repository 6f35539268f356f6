#include "agent/tracking/named_mappings.h"

#include "compat/file.h"
#include "compat/text.h"

/* Without a test, it goes by the address. */
static bool find(struct access *access, pid_t tid, bool (*is_wanted)(const char *path),
                 uint64_t address, struct named_mapping *found)
{
    AUTO_CLOSE int fd = access_maps(access, tid);
    AUTO_BUFFER struct buffer text = {0};
    if (fd < 0 || !read_all(fd, MAX_MAPS_SIZE, &text) || text.size == 0)
        return false;
    struct maps_line line;
    for (char *rest = text.data; proc_next_mapping(&rest, &line);) {
        const struct mmap_event *note = &line.mapping;
        if (is_wanted ? line.is_readable && is_wanted(note->path)
                      : address >= note->start && address < note->end) {
            found->file = (struct mapped_file){note->start, note->end, note->device, note->inode};
            text_copy(found->path, sizeof found->path, note->path);
            return true;
        }
    }
    return false;
}

bool find_named_mapping(struct access *access, pid_t tid, bool (*is_wanted)(const char *path),
                        struct named_mapping *found)
{
    return find(access, tid, is_wanted, 0, found);
}

bool find_mapping_at(struct access *access, pid_t tid, uint64_t address,
                     struct named_mapping *found)
{
    return find(access, tid, NULL, address, found);
}
