/* The PE files that a process has loaded. Names are read where they lie in its memory. */
#pragma once

#include "runtimes/dotnet/dotnet.h"
#include "runtimes/dotnet/metadata.h"

struct assembly {
    uint64_t module;   /* the runtime's Module */
    uint64_t name_at;  /* of its simple name */
    uint64_t identity; /* the start of its GUID */
    bool has_metadata; /* one that was made while the program ran has none */
    struct metadata metadata;
    struct buffer pdb_bytes; /* empty without a PDB */
    struct metadata pdb;
};

/* It lasts until the next call. */
const struct assembly *dotnet_assembly(struct dotnet *dotnet, uint64_t module);
void dotnet_forget_assemblies(struct dotnet *dotnet);
