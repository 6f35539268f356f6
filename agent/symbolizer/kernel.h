/* The running kernel as a file to be named: its symbols from /proc, and the rest from its debug
 * file, vmlinux. */
#pragma once

#include "agent/symbolizer/binary.h"

/* Sets the key and the identity. */
void kernel_identify(struct binary *binary);
bool kernel_read_symbols(const struct binary *binary, struct symbol_list *list);
/* Its debug file stays closed if there is none, or if the kernel's addresses are hidden. */
void kernel_open_program(struct binary *binary, struct program *program);
