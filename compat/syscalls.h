/* System calls that glibc 2.12 and the headers of Linux 2.6.32 do not know. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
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

#define LIMIT_OF_REALTIME_RUN 15 /* RLIMIT_RTTIME */

static inline int sys_memfd_create(const char *name)
{
    const unsigned close_on_exec = 1;
    return (int)syscall(NR_MEMFD_CREATE, name, close_on_exec);
}

/* Reads up to the first page that cannot be read, and 128 KiB at most. Old kernels give nothing of
 * a piece that has such a page in it, so each page is a piece. */
static inline ssize_t sys_process_vm_read(pid_t pid, unsigned long address, void *out, size_t size)
{
    const size_t least_page = 4096;
    struct iovec local = {out, size};
    struct iovec pages[32];
    size_t count = 0;
    for (size_t done = 0; done < size && count < sizeof pages / sizeof *pages; count++) {
        size_t to_page_end = least_page - (address + done) % least_page;
        pages[count].iov_base = (void *)(address + done);
        pages[count].iov_len = to_page_end < size - done ? to_page_end : size - done;
        done += pages[count].iov_len;
    }
    return syscall(NR_PROCESS_VM_READV, pid, &local, 1UL, pages, count, 0UL);
}

/* Since Linux 6.12 a task that asks for short turns gets the CPU sooner when it wakes, though no
 * more of it. Earlier kernels favour any task that has slept, and ignore or refuse this. */
static inline void ask_for_short_slice(bool is_wanted)
{
    const uint64_t shortest_slice_ns = 100000;
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attr;
    if (syscall(NR_SCHED_GETATTR, 0, &attr, sizeof attr, 0) == 0 && attr.policy == 0) {
        attr.runtime = is_wanted ? shortest_slice_ns : 0;
        syscall(NR_SCHED_SETATTR, 0, &attr, 0);
    }
}
