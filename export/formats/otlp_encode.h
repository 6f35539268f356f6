/* A profile as an OTLP export request. */
#pragma once

#include "compat/buffer.h"
#include "export/backends/slicer.h"

/* Makes a resource for each process, with a profile for each value type. `extra` adds resource
 * attributes, where the labels give none of that name. Memory grows with the profile, so pass a
 * slice. */
void otlp_encode(const struct profile *profile, const struct series_label *extra,
                 size_t extra_count, struct buffer *out);
