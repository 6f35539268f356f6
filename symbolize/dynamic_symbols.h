/* The exported functions of a file without section headers: one that was stripped even of those,
 * or the image of a deleted library that was rebuilt from a process's memory. */
#pragma once

#include "symbolize/symbols.h"

void dynamic_symbols_add(const struct elf_file *file, struct symbol_list *list);
