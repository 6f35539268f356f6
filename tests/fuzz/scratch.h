/* Files for parsers that read them. All lie in one folder, which is removed at exit. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* Made when first asked for. Both results last until exit; the path, until the next call. */
int scratch_folder(const char *name);
const char *scratch_path(const char *name);

void write_in(int folder, const char *name, struct cursor bytes);
void empty_folder(int folder);
/* A file with no name that has the bytes at this offset. */
int file_with(struct cursor bytes, uint64_t offset);
