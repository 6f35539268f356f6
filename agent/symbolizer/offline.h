/* Naming a stored profile, with no sampled process to take files from. A confined worker does it,
 * and its parent opens ELF files for it. */
#pragma once

#include "agent/symbolizer/symbolizer.h"

/* For the worker. Names the locations that have no name or a placeholder. */
void offline_name(struct symbolizer *symbolizer, struct profile *profile, int channel);
bool offline_lacks_name(const struct profile *profile, const struct profile_location *location);
/* For the parent. Returns when the worker and its children have ended. */
void offline_serve_files(int channel);
