/* Where functions start and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include "symbolize/elf_file.h"
#include "symbolize/spans.h"

/* The spans come flattened. */
void frame_ranges_read(const struct elf_file *file, span_list *ranges);
