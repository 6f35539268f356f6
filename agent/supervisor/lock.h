/* Keeps two unattended captures of one target from overlapping. */
#pragma once

#include "agent/supervisor/site.h"

/* Sets *fd to a descriptor that holds the lock, or to -1 where none is called for. */
bool lock_target(const struct site *site, int *fd, struct error *error);
/* Whether the two would take the same lock. */
bool shares_lock(const struct site *a, const struct site *b);
