/* Downloads from debuginfod servers. A window only notes what it lacks; a worker of its own fetches
 * that into the cache, for the windows that follow. */
#pragma once

#include "agent/symbolizer/binary.h"

/* Does nothing for "", without a server, or if the servers lately had no such file. */
void fetcher_want(const struct symbolizer *symbolizer, const char *build_id);
bool fetcher_has_work(const struct symbolizer *symbolizer);
int fetcher_open_downloaded(const struct symbolizer *symbolizer, const char *build_id);
