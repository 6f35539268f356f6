#include "agent/privilege/mapped.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "agent/privilege/paths.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "compat/syscalls.h"
#include "compat/text.h"
#include "libheap/layout.h"
#include "libspan/layout.h"

#define MAX_REBUILT_SIZE (64 * MIB)
#define MAX_DESCRIPTORS_SEARCHED 1024
#define IOC_GET_GENERATION _IOR('v', 1, long)

struct mapped_search {
    int proc_fd, task_fd;
    pid_t tid;
    const struct mapped_file *file;
    const char *path;
};

/* On overlayfs and btrfs, stat gives other numbers than a mapping has. Mapping the file ourselves
 * gets it described the same way. */
static bool maps_alike(const struct mapped_search *search, int fd)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED)
        return false;
    AUTO_BUFFER struct buffer maps = {0};
    read_file(search->proc_fd, "self/maps", MAX_MAPS_SIZE, &maps);
    munmap(page, 1);
    struct maps_line line;
    for (char *text = maps.data; proc_next_mapping(&text, &line);)
        if (line.mapping.start == (uintptr_t)page)
            return line.mapping.device == search->file->device &&
                   line.mapping.inode == search->file->inode;
    return false;
}

/* A deleted file's inode number is soon given to the next, often at the same path. */
static bool may_be_a_successor(const struct mapped_file *file, int fd, const struct stat *status)
{
    long generation = 0;
    if (file->generation && ioctl(fd, IOC_GET_GENERATION, &generation) == 0)
        return (uint32_t)generation != (uint32_t)file->generation;
    int64_t changed_at = timespec_ns(status->st_ctim);
    return changed_at > file->mapped_at && changed_at <= unix_ns();
}

/* With `is_held`, the process still holds this file, so its inode cannot have been reused. */
static int if_mapped(const struct mapped_search *search, int candidate, bool is_held)
{
    AUTO_CLOSE int fd = candidate;
    const struct mapped_file *file = search->file;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || (!is_held && may_be_a_successor(file, fd, &status)))
        return -1;
    /* Without an inode, the kernel has told us only the path. */
    bool is_it = !file->inode ? !is_held
                              : (status.st_ino == file->inode && status.st_dev == file->device) ||
                                    maps_alike(search, fd);
    return is_it ? take_fd(&fd) : -1;
}

static int open_map_file(const struct mapped_search *search, uint64_t start, uint64_t end)
{
    char name[64];
    snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, start, end);
    return if_mapped(search, open_regular(search->task_fd, name), true);
}

static int by_map_files(const struct mapped_search *search)
{
    return open_map_file(search, search->file->start, search->file->end);
}

static bool is_part_of(const struct mmap_event *segment, const struct mapped_file *file)
{
    return segment->inode && segment->inode == file->inode && segment->device == file->device;
}

/* map_files wants exact bounds, and the loader often splits a mapping after making it. */
static int by_present_bounds(const struct mapped_search *search)
{
    AUTO_BUFFER struct buffer maps = {0};
    read_file(search->task_fd, "maps", MAX_MAPS_SIZE, &maps);
    struct maps_line line;
    for (char *text = maps.data; proc_next_mapping(&text, &line);)
        if (is_part_of(&line.mapping, search->file))
            return open_map_file(search, line.mapping.start, line.mapping.end);
    return -1;
}

static int by_executable(const struct mapped_search *search)
{
    return if_mapped(search, open_regular(search->task_fd, "exe"), true);
}

static int by_path_in(const struct mapped_search *search, int folder_fd, const char *root)
{
    AUTO_CLOSE int root_fd = openat(folder_fd, root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return root_fd < 0 ? -1 : if_mapped(search, open_in_root(root_fd, search->path), false);
}

static int by_its_path(const struct mapped_search *search)
{
    return by_path_in(search, search->task_fd, "root");
}

/* For a process that has gone, and for a chroot, whose paths /proc shows from our root. */
static int by_our_path(const struct mapped_search *search)
{
    return by_path_in(search, AT_FDCWD, "/");
}

static int by_descriptor(const struct mapped_search *search)
{
    AUTO_CLOSE int folder = openat(search->task_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = folder < 0 ? NULL : list_folder(folder);
    if (!listing)
        return -1;
    char wanted[PATH_MAX];
    text_copy(wanted, sizeof wanted, search->path);
    proc_strip_deleted(wanted);
    int fd = -1;
    const struct dirent *entry;
    for (int seen = 0; fd < 0 && seen < MAX_DESCRIPTORS_SEARCHED && (entry = readdir(listing));
         seen++) {
        /* By the link's text, so that no other file of the process is touched. */
        char target[PATH_MAX] = "";
        if (readlinkat(folder, entry->d_name, target, sizeof target - 1) < 0)
            continue;
        proc_strip_deleted(target);
        if (strcmp(target, wanted) == 0)
            fd = if_mapped(search, open_regular(folder, entry->d_name), true);
    }
    closedir(listing);
    return fd;
}

static bool copy_segment(pid_t tid, const struct mmap_event *segment, int out)
{
    char chunk[MAX_READ_SIZE];
    for (uint64_t done = 0; done < segment->end - segment->start; done += sizeof chunk) {
        size_t size = MIN(sizeof chunk, segment->end - segment->start - done);
        ssize_t got = sys_process_vm_read(tid, segment->start + done, chunk, size);
        if (got <= 0 || segment->offset + done > MAX_REBUILT_SIZE ||
            pwrite(out, chunk, (size_t)got, (off_t)(segment->offset + done)) != got)
            return false;
    }
    return true;
}

/* Section headers are not loaded, so the copy must not claim to have them. */
static bool forget_sections(int fd)
{
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header)
        return false;
    if (header.wide.e_ident[EI_CLASS] == ELFCLASS32)
        header.narrow.e_shoff = header.narrow.e_shnum = header.narrow.e_shstrndx = 0;
    else
        header.wide.e_shoff = header.wide.e_shnum = header.wide.e_shstrndx = 0;
    return pwrite(fd, &header, sizeof header, 0) == sizeof header;
}

static bool is_vdso(const char *path)
{
    return strcmp(path, "[vdso]") == 0;
}

/* What a process had in its memory must not pass for a file of root's, whose links are trusted. If
 * it must stay ours, its mode says that anyone may have written it. It has no name to be opened by.
 */
static bool hand_to_task(const struct mapped_search *search, int copy)
{
    struct stat task;
    return fchmod(copy, 0600) == 0 && fstat(search->task_fd, &task) == 0 &&
           (fchown(copy, task.st_uid, (gid_t)-1) == 0 ||
            (geteuid() != 0 && fchmod(copy, 0666) == 0));
}

/* Code, CFI and the build id are all in the loaded segments. The writable ones hold the process's
 * data, and are left out. */
static int from_memory(const struct mapped_search *search)
{
    AUTO_BUFFER struct buffer maps = {0};
    if (!read_file(search->task_fd, "maps", MAX_MAPS_SIZE, &maps))
        return -1;
    AUTO_CLOSE int copy = open_anonymous_file();
    bool wants_vdso = is_vdso(search->path);
    struct maps_line line;
    for (char *text = maps.data; proc_next_mapping(&text, &line);) {
        const struct mmap_event *segment = &line.mapping;
        bool is_part = wants_vdso ? is_vdso(segment->path) : is_part_of(segment, search->file);
        if (is_part && line.is_readable && !line.is_writable &&
            !copy_segment(search->tid, segment, copy))
            return -1;
    }
    /* Backdated, or it would pass for a file that was rewritten after it was mapped. */
    const struct timespec long_ago[2] = {{0}};
    bool is_ready = (wants_vdso || forget_sections(copy)) && futimens(copy, long_ago) == 0;
    return is_ready && hand_to_task(search, copy) ? take_fd(&copy) : -1;
}

/* Only in memory, where no read can hang. */
static bool is_log(int fd)
{
    struct statfs kind;
    char magic[sizeof SPAN_LOG_MAGIC + sizeof HEAP_LOG_MAGIC] = "";
    return fstatfs(fd, &kind) == 0 && kind.f_type == TMPFS_MAGIC &&
           pread(fd, magic, sizeof magic - 1, 0) > 0 &&
           (text_after(magic, SPAN_LOG_MAGIC) || text_after(magic, HEAP_LOG_MAGIC));
}

int open_mapped_file(int proc_fd, pid_t tid, const struct mapped_file *file, const char *path)
{
    static int (*const ways[])(const struct mapped_search *) = {
        by_map_files,      by_executable, by_its_path, by_our_path,
        by_present_bounds, by_descriptor, from_memory,
    };
    /* All 64-bit processes have the same vdso, and ours cannot exit or alter it. */
    if (is_vdso(path) && file->start > UINT32_MAX)
        tid = getpid();
    char name[16];
    snprintf(name, sizeof name, "%d", tid);
    AUTO_CLOSE int task_fd = openat(proc_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct mapped_search search = {proc_fd, task_fd, tid, file, path};
    if (is_vdso(path))
        return only_elf(from_memory(&search));
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        int fd = ways[i](&search);
        if (fd >= 0)
            return is_log(fd) ? fd : only_elf(fd);
    }
    errno = ENOENT;
    return -1;
}
