/* System calls that glibc 2.12 and the headers of Linux 2.6.32 do not know. */
#pragma once

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#if defined(__x86_64__)
#define NR_PROCESS_VM_READV 310
#define NR_SCHED_SETATTR 314
#define NR_SCHED_GETATTR 315
#define NR_MEMFD_CREATE 319
#elif defined(__aarch64__)
#define NR_PROCESS_VM_READV 270
#define NR_SCHED_SETATTR 274
#define NR_SCHED_GETATTR 275
#define NR_MEMFD_CREATE 279
#else
#error "oldflame runs on x86-64 and aarch64"
#endif

static inline int sys_memfd_create(const char *name)
{
    const unsigned close_on_exec = 1;
    return (int)syscall(NR_MEMFD_CREATE, name, close_on_exec);
}

static inline ssize_t sys_process_vm_read(pid_t pid, unsigned long address, void *out, size_t size)
{
    struct iovec local = {out, size};
    struct iovec remote = {(void *)address, size};
    return syscall(NR_PROCESS_VM_READV, pid, &local, 1UL, &remote, 1UL, 0UL);
}
