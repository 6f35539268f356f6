/* CPython's four ways of mapping bytecode to source lines. */
#pragma once

#include "agent/runtimes/cpython/layout.h"
#include "compat/cursor.h"

/* The line of the instruction that covers this byte of the bytecode, or 0 if it has none. */
uint32_t cpython_line_at(enum line_form form, struct cursor table, uint32_t first_line,
                         uint64_t offset);
