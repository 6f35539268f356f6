/* Memory for credentials, and for text that may hold them: the config file and backends' settings.
 * Workers are forks, and free() leaves its bytes behind, so such text never goes to malloc. Each
 * worker blanks all of this memory as it starts, except for the part that is meant for it. */
#pragma once

#include "compat/memory.h"

/* Allocations that are freed, or passed to a worker, together. A zeroed set is empty. */
struct secrets {
    uint64_t number;
};

#define AUTO_SECRETS __attribute__((cleanup(secrets_free)))

/* Zeroed, and not aligned. */
NEVER_NULL char *secrets_allocate(struct secrets *set, size_t size);
NEVER_NULL char *secrets_copy(struct secrets *set, const char *text);
NEVER_NULL PRINTF_LIKE(2) char *secrets_format(struct secrets *set, const char *format, ...);
void secrets_free(struct secrets *set);

/* Zeroes every set but those that hold one of these texts. Their strings then read as "". */
void secrets_blank_except(const char *const *kept, size_t count);
/* Zeroes what functions that have returned left on the stack and in vector registers. Call it after
 * handling secrets. */
void secrets_wipe_stack(void);
