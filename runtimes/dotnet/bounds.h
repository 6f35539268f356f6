/* From machine code to the intermediate language, by the bounds that a compiler noted. */
#pragma once

#include "runtimes/dotnet/code.h"

/* False if the code has no bounds. */
bool dotnet_il_offset(const struct dotnet *dotnet, const struct managed_code *code,
                      uint64_t address, uint32_t *il_offset);
