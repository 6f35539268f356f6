/* Opens, with privilege, the file in which a JIT names its code. */
#pragma once

#include "compat/proc.h"

bool is_jitdump_name(const char *file_name);
/* The jitdump at this path, or for "" the perf map, as the process itself would find it. It must
 * belong to the process's user, and have been written since the process began. */
int open_jit_file(int proc_fd, pid_t tid, const char *path);
