/* Whole reads and writes. These set errno; the caller knows what to tell the user. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "compat/buffer.h"

bool write_all(int fd, const void *bytes, size_t size);
/* Appends the rest of the file. Fails with EFBIG once it has read more than `limit` bytes. */
bool read_all(int fd, size_t limit, struct buffer *out);
bool read_file(int folder_fd, const char *path, size_t limit, struct buffer *out);
/* The number in a file such as a sysctl, or `otherwise`. */
long read_number(const char *path, long otherwise);

/* Takes an flock that others hold only briefly. Gives up after a second, as they may be stopped. */
bool lock_briefly(int fd);

bool is_same_file(int a, int b);
/* The umask has no say in the mode. True also if the name is taken already. */
bool make_folder(int folder_fd, const char *name, mode_t mode);
/* Lists a folder from its start, and leaves `folder_fd` as it is. */
DIR *list_folder(int folder_fd);
/* A file with no name, in memory where the kernel can do that. */
int open_anonymous_file(void);

/* A file that appears whole under its name, or not at all. Until then its name starts with
 * ATOMIC_FILE_PREFIX, by which a folder's owner can clear what a killed writer left. */
#define ATOMIC_FILE_PREFIX ".oldflame-tmp-"

struct atomic_file {
    int fd;
    int folder_fd; /* borrowed */
    char temporary_name[sizeof ATOMIC_FILE_PREFIX + 16];
};

bool atomic_file_begin(struct atomic_file *file, int folder_fd, mode_t mode);
/* Syncs, renames and closes. On failure the file is gone. */
bool atomic_file_commit(struct atomic_file *file, const char *name);
void atomic_file_abandon(struct atomic_file *file);
bool write_file_atomically(int folder_fd, const char *name, mode_t mode, const void *bytes,
                           size_t size);
