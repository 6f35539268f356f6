#include "tests/fuzz/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "compat/file.h"
#include "compat/string_table.h"

enum {
    MAX_FOLDERS = 32
};

static char top[PATH_MAX / 2];

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_all(void)
{
    nftw(top, remove_entry, MAX_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];
    if (!*top) {
        const char *parent = getenv("TMPDIR");
        snprintf(top, sizeof top, "%s/oldflame-fuzz-XXXXXX", parent ? parent : "/tmp");
        REQUIRE(mkdtemp(top));
        atexit(remove_all);
    }
    snprintf(path, sizeof path, "%s/%s", top, name);
    return path;
}

int scratch_folder(const char *name)
{
    static struct string_table names;
    static int folders[MAX_FOLDERS];
    uint32_t number = string_table_add(&names, name);
    REQUIRE(number < MAX_FOLDERS);
    if (!folders[number]) {
        mkdir(scratch_path(name), 0755);
        folders[number] = open(scratch_path(name), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    REQUIRE(folders[number] > 0);
    return folders[number];
}

void write_in(int folder, const char *name, struct cursor bytes)
{
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    REQUIRE(fd >= 0 && write_all(fd, bytes.at, bytes.left));
}

void empty_folder(int folder)
{
    DIR *listing = list_folder(folder);
    REQUIRE(listing);
    for (const struct dirent *entry; (entry = readdir(listing));)
        unlinkat(folder, entry->d_name, 0);
    closedir(listing);
}

int file_with(struct cursor bytes, uint64_t offset)
{
    int fd = open_anonymous_file();
    REQUIRE(pwrite(fd, bytes.at, bytes.left, (off_t)offset) == (ssize_t)bytes.left);
    return fd;
}
