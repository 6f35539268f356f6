/* Files and lines, from the sequence points of a portable PDB. */
#pragma once

#include "runtimes/dotnet/metadata.h"

/* The method's first line, and its file. 0 and "" if it has none. */
uint32_t pdb_method_start(const struct metadata *pdb, uint32_t method, char *file, size_t size);
/* 0 if it is not known, or in another file than the method's start. */
uint32_t pdb_line_at(const struct metadata *pdb, uint32_t method, uint32_t il_offset);
