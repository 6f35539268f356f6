/* Managed code describes its frames as x86-64 Windows does, on Linux too. Frame pointers would not
 * do: small methods keep none. */
#pragma once

#include "runtimes/dotnet/code.h"

/* How to leave the frame at this pc. False if its description cannot be read. */
bool dotnet_read_rule(const struct dotnet *dotnet, const struct managed_code *code,
                      const struct walk_position *at, struct rule *rule);
