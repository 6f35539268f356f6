/* What tells who wrote a file. */
#pragma once

#include <sys/stat.h>

#include "compat/base.h"

struct file_origin {
    struct stat status;
    bool has_declared_owner; /* it is on a mount whose author chose its owner */
};

bool file_origin_read(struct file_origin *origin, int fd);
