/* Preloaded, fails one call in each run: the first that comes from a place where none has failed
 * yet. Run it without address randomization, so that places keep their numbers. */
#include <errno.h>
#include <execinfo.h>
#include <pwd.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/wait.h>

#include "preload.h"

enum {
    ALLOCATIONS,
    FILE_CALLS,
    OWN_FRAMES = 4,
    MAX_PLACES = 2048,
};

static struct {
    uint64_t kind, has_failed, crashes, place_count, places[MAX_PLACES];
} * shared;

static bool is_armed;
static uintptr_t program_start;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
int __libc_start_main(void *main, int argc, char **argv, void *init, void *fini, void *rtld_fini,
                      void *stack_end);

/* What libraries allocate as they are loaded is not ours to survive. */
int __libc_start_main(void *main, int argc, char **argv, void *init, void *fini, void *rtld_fini,
                      void *stack_end)
{
    __typeof__(&__libc_start_main) real = REAL(__libc_start_main);
    Dl_info program;
    dladdr(main, &program);
    program_start = (uintptr_t)program.dli_fbase;
    backtrace((void *[1]){0}, 1); /* the first call loads libgcc */
    shared = shared_with_test("FAILING_CALLS");
    is_armed = true;
    return real(main, argc, argv, init, fini, rtld_fini, stack_end);
}

/* glibc's own code for this crashes where it gets no memory. */
struct passwd *getpwnam(const char *name)
{
    is_armed = false;
    struct passwd *entry = REAL(getpwnam)(name);
    is_armed = true;
    return entry;
}

/* The caller, and the innermost few frames of oldflame's own. */
static uint64_t place_of(const void *caller)
{
    void *frames[32];
    uint64_t place = (uintptr_t)caller;
    int count = backtrace(frames, 32), own = 0;
    for (int i = 0; i < count && own < OWN_FRAMES; i++) {
        if ((uintptr_t)frames[i] - program_start < 64 << 20) {
            place = place * 0x9e3779b97f4a7c15 + (uintptr_t)frames[i];
            own++;
        }
    }
    return own ? place : 0;
}

static bool fails(uint64_t kind, const void *caller, int cause)
{
    if (!is_armed || shared->kind != kind || shared->has_failed)
        return false;
    uint64_t place = place_of(caller);
    for (uint64_t i = 0; i < shared->place_count; i++)
        if (shared->places[i] == place)
            return false;
    if (!place || __atomic_exchange_n(&shared->has_failed, 1, __ATOMIC_SEQ_CST))
        return false;
    shared->places[shared->place_count++] = place;
    errno = cause;
    return true;
}

#define FAILS(kind, cause) fails(kind, __builtin_return_address(0), cause)

void *malloc(size_t size)
{
    return FAILS(ALLOCATIONS, ENOMEM) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return FAILS(ALLOCATIONS, ENOMEM) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    return FAILS(ALLOCATIONS, ENOMEM) ? NULL : __libc_realloc(memory, size);
}

/* As on a full disk, a part gets written. Messages are spared, since the test reads them. */
ssize_t write(int fd, const void *bytes, size_t size)
{
    if (fd == STDERR_FILENO || !FAILS(FILE_CALLS, ENOSPC))
        return syscall(SYS_write, fd, bytes, size);
    syscall(SYS_write, fd, bytes, size / 2);
    errno = ENOSPC;
    return -1;
}

int fsync(int fd)
{
    return FAILS(FILE_CALLS, EIO) ? -1 : (int)syscall(SYS_fsync, fd);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return FAILS(FILE_CALLS, EIO) ? -1
                                  : (int)syscall(SYS_renameat, from_folder, from, to_folder, to);
}

pid_t waitpid(pid_t pid, int *status_out, int options)
{
    int status = 0;
    pid_t child = wait4(pid, &status, options, NULL);
    if (child > 0 && WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
        shared->crashes++;
    if (status_out)
        *status_out = status;
    return child;
}
