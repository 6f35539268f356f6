/* Finding, with privilege, where to write, along a path on which other users may have put links.
 * These set errno. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "compat/base.h"

/* Follows another user's link only to a folder of that user. With a `mode`, makes what is missing
 * and gives the last folder that mode. */
int open_trusted_folder(const char *path, mode_t mode);

struct place {
    int folder_fd;
    char name[NAME_MAX + 1];
    /* A device, or a FIFO of ours or root's. Anything else is to be replaced by a rename, which
     * follows nothing. */
    bool is_stream;
    struct stat status;
};

/* Fails for a folder. The caller closes folder_fd, even on failure. */
bool place_find(const char *path, struct place *place);
int place_open_stream(const struct place *place);
