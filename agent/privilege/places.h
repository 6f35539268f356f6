/* Finding, with privilege, where to write a file, along a path on which other users may have put
 * links. These set errno, for path_strerror. */
#pragma once

#include <limits.h>

#include "compat/trusted_path.h"

struct place {
    int folder_fd;
    char name[NAME_MAX + 1];
    /* A device, or a FIFO of ours or root's. Anything else is to be replaced by a rename, which
     * follows nothing. */
    bool is_stream;
    struct stat status;
};

/* Fails for a folder. The caller closes folder_fd, even on failure. */
bool place_find(const char *path, struct folder_modes modes, struct place *place);
/* Waits for a FIFO's reader until the monotonic deadline, or a signal to stop. */
int place_open_stream(const struct place *place, int64_t deadline);
