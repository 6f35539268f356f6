/* Puts in the outbox the symbols of files whose frames a server is to name. */
#pragma once

#include "agent/symbolizer/binary.h"

bool upload_is_on(const struct symbolizer *symbolizer);
void upload_unnamed_files(struct symbolizer *symbolizer, const struct profile *profile,
                          const struct symbolizer_files *files);
