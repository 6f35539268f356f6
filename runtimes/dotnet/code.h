/* From an address to the managed code around it. */
#pragma once

#include "runtimes/dotnet/dotnet.h"

struct managed_code {
    uint64_t method; /* its MethodDesc; 0 for a thunk */
    uint64_t start;  /* of the method */
    /* Of the part that holds the address: the method's body, or a funclet such as a handler. */
    uint64_t function_start, function_end, unwind_info;
    bool is_collectible;
    /* The JIT's own debug information, or else an image's table and the method's place in it. */
    uint64_t debug_info, debug_table, debug_index;
};

/* False for a stub, and for code that is not the runtime's. */
bool dotnet_find_code(struct dotnet *dotnet, uint64_t address, struct managed_code *code);
