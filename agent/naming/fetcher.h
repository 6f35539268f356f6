/* Downloads from debuginfod servers. A window only notes what it lacks; a worker of its own fetches
 * that into the cache, for the windows that follow. */
#pragma once

#include "agent/naming/subject.h"

/* Does nothing for "", without a server, or if the servers lately had no such file. */
void fetcher_want(const struct naming *naming, const char *build_id);
void fetcher_forget_miss(const struct naming *naming, const char *build_id);
int fetcher_open_downloaded(const struct naming *naming, const char *build_id);
