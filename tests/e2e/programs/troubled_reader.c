/* Preloaded, makes trouble for one kind of worker each time that it maps a file named "victim". */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "preload.h"

static volatile struct {
    char worker[16];
    uint64_t crashes, is_held, times;
} * shared;

__attribute__((constructor)) static void start(void)
{
    shared = shared_with_test("TROUBLED_READER");
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *memory = (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
    char name[16] = "", path[32], target[4096] = "";
    prctl(PR_GET_NAME, name);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (!shared || strcmp(name, (const char *)shared->worker) != 0 ||
        readlink(path, target, sizeof target - 1) < 0 || !strstr(target, "/victim"))
        return memory;
    shared->times++;
    if (shared->crashes)
        *(volatile char *)(uintptr_t)shared->crashes = 0;
    while (shared->is_held)
        usleep(1000);
    return memory;
}
