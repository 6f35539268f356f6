/* Forms in which the paths of programs and source files are compared and shown. */
#pragma once

#include "compat/base.h"

/* Without ".", ".." and doubled slashes. The caller frees it. */
char *path_normalized(const char *path);
/* Without what changes with each release: "/opt/shop-1.4/lib/libcart.so.1.4.2" gives
 * "/opt/shop/lib/libcart.so". Numbers that are part of a name stay: "prog1", "worker-2". The caller
 * frees it. */
char *path_without_versions(const char *path);
/* The last `count` components. */
const char *path_tail(const char *path, size_t count);
/* The length of the whole components that two paths end with. */
size_t path_common_tail(const char *a, const char *b);
