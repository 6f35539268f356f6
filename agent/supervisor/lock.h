/* Keeps two unattended captures of one target from overlapping. */
#pragma once

#include "agent/supervisor/destinations.h"

/* Sets *fd to a descriptor that holds the lock, or to -1 if `lock_name` is NULL. *fd starts
 * as -1 or as the lock of an earlier call, which is taken anew if its file was removed. */
bool lock_target(const struct destinations *destinations, const char *lock_name, int *fd,
                 struct error *error);
/* The name in the state directory of a file that belongs to the lock's holder. Free it. */
char *lock_file_name(const struct destinations *destinations, const char *lock_name,
                     const char *ending);
/* Whether the two would take the same lock. */
bool shares_lock(const struct destinations *a, const struct destinations *b);
