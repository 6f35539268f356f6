/* Where liboldflame-heap is installed. */
#pragma once

#include "compat/error.h"

/* Beside this program, or in a library folder that goes with it. The caller frees the path. */
char *find_heap_library(struct error *error);
