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
/* Zeroed memory that a forked child does not get (MADV_DONTFORK): for bytes copied from a profiled
 * process. In the child the address is unmapped, so it must neither use nor release it. */
NEVER_NULL void *allocate_uninherited(size_t size);
/* Takes the size that was allocated. Does nothing for NULL. */
void release_uninherited(void *memory, size_t size);
NEVER_NULL char *copy_string(const char *text);
NEVER_NULL PRINTF_LIKE(1) char *format_string(const char *format, ...);

#define NEW(type) ((type *)allocate(1, sizeof(type)))
