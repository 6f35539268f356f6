/* Names a method, by way of its token and its assembly's metadata. */
#pragma once

#include "runtimes/dotnet/code.h"

/* Sets the site's frame, with its line, and whether it is permanent. */
void dotnet_name_site(struct dotnet *dotnet, const struct managed_code *code, uint64_t address,
                      struct cached_site *site);
