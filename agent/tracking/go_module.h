/* What the walker and the runtimes ask of a Go program's own table, which stripping leaves. */
#pragma once

#include "unwind/functions.h"

/* These take an image that is a module's. The first two serve as its callbacks. */
uint32_t go_module_frame_size(const struct image *image, uint64_t address);
bool go_module_is_root(const struct image *image, uint64_t address);
struct function_span go_module_function(const struct image *image, const char *name);
