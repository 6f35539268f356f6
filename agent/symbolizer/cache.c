#include "agent/symbolizer/cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/text.h"

#define STALE_AFTER (600 * NS_PER_SECOND)
#define USE_NOTED_EVERY (10 * NS_PER_SECOND)
#define ABANDONED_AFTER (3600 * NS_PER_SECOND)
#define MAX_FILES 20000
#define MAX_OVERFLOW (48 * MIB)
/* A multiple of every page size. */
#define PAGE_ALIGNMENT (64 * KIB)
#define FILE_OVERHEAD (4 * KIB)

/* Before each table in the overflow file. It is written last, so a killed writer leaves none. */
struct overflow_label {
    char name[CACHE_NAME_SIZE];
    off_t size;
};

/* Returns where the next label goes. *found is the offset of the last table of that name, or 0. */
static off_t scan_overflow(const struct cache *cache, const char *name, off_t *found, off_t *size)
{
    off_t at = *found = 0;
    struct overflow_label label;
    while (pread(cache->overflow_fd, &label, sizeof label, at) == sizeof label && label.size > 0) {
        at += (off_t)sizeof label;
        if (strncmp(label.name, name, sizeof label.name) == 0) {
            *found = at;
            *size = label.size;
        }
        at += label.size;
    }
    return at;
}

static bool store_in_overflow(const struct cache *cache, const char *name,
                              struct table_builder *builder)
{
    off_t found, size, at = scan_overflow(cache, name, &found, &size);
    struct overflow_label label = {{0}};
    off_t start = at + (off_t)sizeof label;
    int fd = cache->overflow_fd;
    if (at > (off_t)MAX_OVERFLOW || ftruncate(fd, at) != 0 || lseek(fd, start, SEEK_SET) < 0 ||
        !table_builder_write(builder, fd))
        return false;
    text_copy(label.name, sizeof label.name, name);
    label.size = lseek(fd, 0, SEEK_CUR) - start;
    return pwrite(fd, &label, sizeof label, at) == sizeof label;
}

bool cache_store(struct cache *cache, const char *name, struct table_builder *builder)
{
    if (cache->allowance <= 0)
        return false;
    /* Not synced: what a power cut leaves fails its checksums and is rebuilt. */
    struct atomic_file file;
    bool is_stored = atomic_file_begin(&file, cache->folder_fd, 0600) &&
                     table_builder_write(builder, file.fd) &&
                     renameat(cache->folder_fd, file.temporary_name, cache->folder_fd, name) == 0;
    if (!is_stored) {
        atomic_file_abandon(&file);
        return store_in_overflow(cache, name, builder);
    }
    cache->allowance -= lseek(file.fd, 0, SEEK_CUR);
    close_fd(&file.fd);
    return true;
}

static int open_regular(const struct cache *cache, const char *name, struct stat *status)
{
    AUTO_CLOSE int fd =
        openat(cache->folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && fstat(fd, status) == 0 && S_ISREG(status->st_mode) ? take_fd(&fd) : -1;
}

int cache_open_file(const struct cache *cache, const char *name)
{
    struct stat status;
    return open_regular(cache, name, &status);
}

static int open_and_touch(const struct cache *cache, const char *name, off_t *size, bool *is_stale)
{
    struct stat status;
    int fd = open_regular(cache, name, &status);
    if (fd < 0)
        return -1;
    *size = status.st_size;
    *is_stale = llabs(unix_ns() - timespec_ns(status.st_mtim)) > STALE_AFTER;
    /* By hand, since most mounts note only a file's first reading. */
    if (*is_stale || llabs(unix_ns() - timespec_ns(status.st_atim)) > USE_NOTED_EVERY)
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW},
                                         {.tv_nsec = *is_stale ? UTIME_NOW : UTIME_OMIT}});
    return fd;
}

enum cache_result cache_load(const struct cache *cache, const char *name,
                             struct cached_table *loaded)
{
    cached_table_close(loaded);
    off_t offset, size = 0;
    scan_overflow(cache, name, &offset, &size);
    AUTO_CLOSE int fd = offset ? -1 : open_and_touch(cache, name, &size, &loaded->is_stale);
    if (!offset && fd < 0)
        return CACHE_ABSENT;
    size_t lead = (size_t)offset % PAGE_ALIGNMENT;
    char *map = mmap(NULL, lead + (size_t)size, PROT_READ, MAP_PRIVATE,
                     offset ? cache->overflow_fd : fd, offset - (off_t)lead);
    if (map != MAP_FAILED) {
        loaded->map = map;
        loaded->map_size = lead + (size_t)size;
        if (name_table_open(&loaded->table, map + lead, (size_t)size))
            return CACHE_FOUND;
    }
    cached_table_close(loaded);
    return CACHE_DAMAGED;
}

void cached_table_close(struct cached_table *loaded)
{
    name_table_close(&loaded->table);
    if (loaded->map)
        munmap(loaded->map, loaded->map_size);
    *loaded = (struct cached_table){0};
}

void cache_remove(const struct cache *cache, const char *name)
{
    unlinkat(cache->folder_fd, name, 0);
}

struct cache_entry {
    char *name;
    int64_t used_at, size;
};

static int newest_first(const void *left, const void *right)
{
    return COMPARE(((const struct cache_entry *)right)->used_at,
                   ((const struct cache_entry *)left)->used_at);
}

void cache_trim(const struct cache *cache, int64_t most_bytes)
{
    DIR *listing = list_folder(cache->folder_fd);
    if (!listing)
        return;
    ARRAY(struct cache_entry) entries = {0};
    for (const struct dirent *found; (found = readdir(listing));) {
        struct stat status;
        if (fstatat(cache->folder_fd, found->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            S_ISDIR(status.st_mode))
            continue;
        int64_t used_at = MAX(timespec_ns(status.st_atim), timespec_ns(status.st_mtim));
        /* From before the clock was set back. Any use since would have dated it anew. */
        if (used_at > unix_ns() + STALE_AFTER)
            used_at = unix_ns() - STALE_AFTER;
        if (text_after(found->d_name, ATOMIC_FILE_PREFIX) && unix_ns() - used_at > ABANDONED_AFTER)
            cache_remove(cache, found->d_name);
        else
            ARRAY_PUSH(entries, (struct cache_entry){copy_string(found->d_name), used_at,
                                                     MAX(status.st_size, (off_t)FILE_OVERHEAD)});
    }
    closedir(listing);
    ARRAY_SORT(entries, newest_first);
    size_t kept = 0;
    ARRAY_EACH (entry, entries) {
        if (entry->size > most_bytes || kept == MAX_FILES) {
            cache_remove(cache, entry->name);
        } else {
            most_bytes -= entry->size;
            kept++;
        }
        free(entry->name);
    }
    ARRAY_FREE(entries);
}
