/* CPython's four ways of mapping bytecode to source lines. Objects/lnotab_notes.txt describes those
 * up to 3.10, and Objects/locations.md the one since. */
#pragma once

#include "compat/cursor.h"
#include "runtimes/cpython/layout.h"

/* The line of the instruction that covers this byte of the bytecode, or 0 if it has none. */
uint32_t cpython_line_at(enum line_form form, struct cursor table, uint32_t first_line,
                         uint64_t offset);
