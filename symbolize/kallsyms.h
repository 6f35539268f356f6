/* The running kernel's functions, at their runtime addresses. */
#pragma once

#include "symbolize/symbols.h"

/* Fills and settles the list from the text of /proc/kallsyms and /proc/modules, and changes both
 * texts. Hidden addresses, which read as zero, give no symbols. */
void kallsyms_parse(char *kallsyms, char *modules, struct symbol_list *list);
/* Changes when a module is loaded or unloaded, but not with its use count. */
uint64_t kallsyms_hash_modules(char *modules);
