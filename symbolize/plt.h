/* Names for the linker's call stubs, which no symbol table lists. */
#pragma once

#include "symbolize/symbols.h"

#define PLT_SUFFIX "@plt"

/* Call it last: a stub that leads to one of the file's own indirect functions takes its name from
 * the list. */
void plt_add_symbols(const struct elf_file *file, struct symbol_list *list);
