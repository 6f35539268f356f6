/* The name that a programmer would write for a linker's symbol. */
#pragma once

#include "compat/base.h"

/* Demangles C++ and Rust without parameter lists, and drops the suffix of a compiler's clone
 * (".cold", ".isra.0"), so that all of a function merges. Returns NULL if the symbol is already
 * that name; otherwise the caller frees it. */
char *demangle(const char *symbol);
/* The length of the symbol without those suffixes. */
size_t symbol_stem_length(const char *symbol);
/* Whether a compiler made it from a function whose own symbol is shorter. */
bool is_clone(const char *symbol);
