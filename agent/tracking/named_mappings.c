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

bool find_log(struct access *access, pid_t tid, bool (*is_log)(const char *path), bool wants_file,
              struct found_log *log)
{
    struct named_mapping found;
    if (!find_named_mapping(access, tid, is_log, &found))
        return false;
    struct memory_reader source = {access, tid, -1};
    if (wants_file)
        source.fd = access_mapped(access, tid, &found.file, found.path);
    /* The opener refuses a log that has no magic yet, and the library may have written it since. */
    if (wants_file && source.fd < 0) {
        uint64_t magic = 0;
        memory_reader_read(&source, found.file.start, &magic, sizeof magic);
        if (!magic)
            return false;
        source.fd = access_mapped(access, tid, &found.file, found.path);
    }
    *log = (struct found_log){source, source.fd < 0 ? found.file.start : 0, found.file.start};
    return true;
}
