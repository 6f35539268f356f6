#include "agent/runtimes/runtime.h"

static bool recognizes(const char *file_name)
{
    (void)file_name;
    return false;
}

const struct runtime cpython_runtime = {.recognizes = recognizes};
