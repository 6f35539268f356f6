/* Lines of scripts. V8 counts in characters, and finds lines only when it prints a stack. */
#pragma once

#include "runtimes/v8/v8.h"

/* The line of a character in a Script, or 0. */
uint32_t script_line_at(struct v8 *v8, uint64_t script, uint32_t position);
void scripts_clear(struct v8_shared *shared);
