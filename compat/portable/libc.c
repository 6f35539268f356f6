/* What Debian's static libraries call and glibc 2.12 lacks. Only the portable build links this. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/select.h>
#include <sys/stat.h>

#include "compat/syscalls.h"

long __fdelt_chk(long fd)
{
    if (fd < 0 || fd >= FD_SETSIZE)
        abort();
    return fd / NFDBITS;
}

char *secure_getenv(const char *name)
{
    return getuid() == geteuid() && getgid() == getegid() ? getenv(name) : NULL;
}
