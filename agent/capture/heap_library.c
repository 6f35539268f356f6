#include "agent/capture/heap_library.h"

#include <limits.h>
#include <string.h>

#include "compat/memory.h"
#include "libheap/layout.h"

char *find_heap_library(struct error *error)
{
    static const char *const folders[] = {".", "../lib64", "../lib", LIBDIR};
    char program[PATH_MAX] = "";
    int length = readlink("/proc/self/exe", program, sizeof program - 1) > 0
                     ? (int)(strrchr(program, '/') - program)
                     : 0;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        AUTO_FREE char *guess = format_string("%.*s/%s/" HEAP_LIBRARY_NAME,
                                              *folders[i] == '/' ? 0 : length, program, folders[i]);
        char path[PATH_MAX];
        if (!realpath(guess, path))
            continue;
        if (!strpbrk(path, " :"))
            return copy_string(path);
        error_set(error,
                  "LD_PRELOAD cannot name %s; install oldflame where the path has no space or "
                  "colon",
                  path);
        return NULL;
    }
    error_set(error, "--event heap needs " HEAP_LIBRARY_NAME "; install oldflame's package, or put "
                     "that library beside this program");
    return NULL;
}
