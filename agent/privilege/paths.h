/* Opening, with privilege, paths that other users control. These set errno. */
#pragma once

#include "compat/error.h"
#include "compat/trusted_path.h"

/* A regular file, never a device or FIFO. Follows links, so give it only /proc's own. */
int open_regular(int folder_fd, const char *path);
/* A regular file, with `root_fd` as the root for ".." and symbolic links too. */
int open_in_root(int root_fd, const char *path);
/* These pass the descriptor through if its file starts so, and close it if not. */
#define MAGIC_SIZE 4
int only_with_magic(int fd, const char magic[MAGIC_SIZE]);
int only_elf(int fd);

/* A /proc whose numbers are those of our own PID namespace, as perf's are. */
int open_proc(struct error *error);
