/* Finds the very file that a process mapped, whatever has happened at its path since. */
#pragma once

#include "agent/privilege/protocol.h"

/* Returns a descriptor of an ELF file, or -1. */
int open_mapped_file(int proc_fd, pid_t tid, const struct mapped_file *file, const char *path);
