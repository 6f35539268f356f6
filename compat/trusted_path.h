/* Opening a folder to write in, along a path on which other users may have put symbolic links.
 * Root follows only its own links. Other users also follow a link to a folder of the link's owner.
 * These set errno. */
#pragma once

#include <sys/stat.h>

#include "compat/base.h"

#define MAX_LINKS 40
/* For open(): a folder that we need only pass through. The number is O_PATH, which RHEL 6 ignores.
 */
#define FOR_LOOKUP (010000000 | O_DIRECTORY | O_CLOEXEC)

/* For the folders of a path that are missing. With zeros, none is made. */
struct folder_modes {
    mode_t parents, last;
};

#define EXISTING_FOLDERS ((struct folder_modes){0, 0})
#define PRIVATE_FOLDERS ((struct folder_modes){0700, 0700})

/* A relative path starts at `from`, which may be AT_FDCWD. */
int open_trusted_folder(int from, const char *path, struct folder_modes modes);
/* Like strerror, and explains a link that was not followed. */
const char *path_strerror(int cause);

/* Whether it is root or our own user. */
bool is_trusted_user(uid_t user);
/* Whether no other user can have put this link in the folder. */
bool is_trusted_link(int folder_fd, const struct stat *link);
/* Fills `target`, of PATH_MAX bytes. Fails if `link` is no longer what has that name. */
bool read_unchanged_link(int folder_fd, const char *name, const struct stat *link, char *target);
/* The links in /proc lead to open files, and their text may be no path. */
bool is_in_procfs(int folder_fd);
