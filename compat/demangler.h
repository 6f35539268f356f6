/* libiberty's demangler, where the build has it. */
#pragma once

#include "compat/base.h"

/* Whether it is a C++ or Rust symbol. */
bool is_mangled(const char *symbol);
/* NULL if it cannot be demangled; otherwise the caller frees it. */
char *demangler_run(const char *symbol, bool with_parameters);
