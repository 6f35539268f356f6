/* A profile as an OTLP export request. */
#pragma once

#include "compat/buffer.h"
#include "export/backends/slicer.h"

/* Takes a slice of SERIES_BY_RESOURCE. `extra` adds resource attributes, where the labels give none
 * of that name. */
void otlp_encode(const struct profile *profile, const struct series_label *extra,
                 size_t extra_count, struct buffer *out);
