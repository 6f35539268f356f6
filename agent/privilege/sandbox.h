/* What a worker may no longer ask of the kernel. */
#pragma once

#include "agent/privilege/worker.h"

/* False on kernels without seccomp filters, such as RHEL 6's. */
bool sandbox_is_available(void);
/* Sets no_new_privs, resource limits and the filter, as far as the kernel has them. */
bool sandbox_enter(enum worker_kind kind);
