/* For libraries that are preloaded into oldflame. */
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

/* The file that a variable names, as memory that the test and all forks share. Programs that
 * oldflame starts go without the library. */
static inline void *shared_with_test(const char *variable)
{
    unsetenv("LD_PRELOAD");
    int fd = open(getenv(variable) ?: "", O_RDWR);
    long memory =
        syscall(SYS_mmap, NULL, lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0L);
    if (memory == -1)
        abort();
    close(fd);
    return (void *)memory;
}
