/* What a profile says about locations that have no name. */
#pragma once

#include "export/profile.h"

/* "[libfoo.so]" */
void name_after_file(struct profile *profile, uint32_t location, const char *path);
/* "libfoo.so+0x1230", by where the function starts, so that its samples merge. */
void name_after_function(struct profile *profile, uint32_t location, const char *path,
                         uint64_t start);
/* Whether the name is one of those two for this file. */
bool is_placeholder_name(const char *name, const char *path);

/* pprof and servers fill in locations without lines, but only in mappings without flags. */
void clear_flags_of_unnamed(struct profile *profile);
