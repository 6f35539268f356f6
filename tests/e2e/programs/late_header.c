/* Preloaded into oldflame, shows the opener its first log of spans or of the heap as it is just
 * before the library writes the header. */
#include <string.h>

#include "preload.h"

static int *logs_seen;

static __attribute__((constructor)) void start(void)
{
    logs_seen = shared_with_test("LATE_HEADER");
}

ssize_t pread64(int fd, void *out, size_t size, off64_t offset)
{
    ssize_t got = syscall(SYS_pread64, fd, out, size, offset);
    if (got >= 4 && offset == 0 && memcmp(out, "OLDF", 4) == 0 && (*logs_seen)++ == 0)
        memset(out, 0, (size_t)got);
    return got;
}
