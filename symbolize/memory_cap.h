/* Holds the calling process under a memory cap while it reads files far larger than that.
 * Allocation past the cap fails. Mapped files are exempt, but their pages are given back as
 * reading goes on. Until a cap is set, these calls do nothing. */
#pragma once

#include "compat/base.h"

/* What one touch of a mapped file can make resident: the kernel maps neighbouring pages too. */
#define MEMORY_PER_TOUCH (64 * KIB)

void memory_cap_set(size_t cap);
/* Call before a file of this size is mapped, and with the mapping once it exists. */
void memory_cap_exempt(size_t size);
void memory_cap_watch(void *map, size_t size);
void memory_cap_forget(void *map, size_t size);
/* Says that up to this much more of the mapped files is now resident. */
void memory_cap_note_read(size_t size);
