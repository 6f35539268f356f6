/* Fills the cache of names for large programs while their window is still open, so that a single
 * capture's profile does not wait seconds for them at its end. */
#pragma once

#include "agent/closer/closer.h"

/* Looks at the sampled files that it has not seen. Returns whether a new one is slow to name. */
bool early_finds_slow_file(const struct symbolizer *symbolizer, const struct modules *modules);

/* For a fork of the sampler. The job's times and deadline are not used. Returns whether the cache
 * lacked anything. */
bool early_fill_cache(const struct closer_job *job);
