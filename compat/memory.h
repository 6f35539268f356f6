/* Allocation for sizes that we bound ourselves. Failure ends the process with a message; the
 * supervisor counts what a worker held as lost. Check a size taken from input first. */
#pragma once

#include "compat/base.h"

#define NEVER_NULL __attribute__((returns_nonnull))
#if !defined(__clang__) && __GNUC__ < 5
#undef NEVER_NULL
#define NEVER_NULL
#endif

NORETURN void out_of_memory(void);
/* Zeroed. */
NEVER_NULL void *allocate(size_t count, size_t size);
NEVER_NULL void *reallocate(void *memory, size_t count, size_t size);
/* Zeroed memory that stays shared with children. Release it with munmap. */
NEVER_NULL void *allocate_shared(size_t size);
NEVER_NULL char *copy_string(const char *text);
NEVER_NULL PRINTF_LIKE(1) char *format_string(const char *format, ...);

#define NEW(type) ((type *)allocate(1, sizeof(type)))
