/* Fills the cache of names for large programs while their window is still open, so that a single
 * capture's profile does not wait seconds for them at its end. */
#pragma once

#include "agent/closer/closer.h"

/* Whether a file that may be slow to name has been sampled since the last call. It opens nothing,
 * since the sampler must not wait for a disk. */
bool early_notices_large_file(const struct modules *modules);

/* For a fork of the sampler. The job's times and deadline are not used. Returns whether the cache
 * lacked anything. */
bool early_fill_cache(const struct closer_job *job);
