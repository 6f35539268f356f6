/* Preloaded, makes the kernel's perf events look like another host's. OTHER_KERNEL holds words:
 * a kernel of the table below, and any of the faults that has() is asked about. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Each knows the flags before a certain bit, and an attr of a certain size. */
static const struct kernel {
    const char *name;
    int flag_count;
    unsigned attr_size;
    bool has_chains, has_seccomp;
} kernels[] = {
    {"chainless", 15, 64, false, false}, {"2.6.32", 15, 64, true, false},
    {"rhel6", 25, 104, true, false},     {"rhel7", 27, 112, true, true},
    {"rhel8", 35, 120, true, true},
};

/* Copies, since oldflame's workers blank their environment. */
static char *words, *other_files;
static int cpu_of_event[1024];

static char *copy_variable(const char *name)
{
    const char *value = getenv(name);
    return value ? strdup(value) : NULL;
}

__attribute__((constructor)) static void read_environment(void)
{
    words = copy_variable("OTHER_KERNEL");
    other_files = copy_variable("OTHER_FILES");
}

static bool has(const char *word)
{
    return words && strstr(words, word);
}

static const struct kernel *kernel(void)
{
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (has(kernels[i].name))
            return &kernels[i];
    return NULL;
}

static int refusal_by_age(const struct kernel *old, const struct perf_event_attr *attr)
{
    for (size_t at = old->attr_size; at < attr->size; at++)
        if (((const char *)attr)[at])
            return E2BIG;
    __u64 flags = (&attr->read_format)[1];
    bool has_copies = old->attr_size > 80;
    __u64 fields = has_copies ? (1 << 17) - 1 : old->has_chains ? 0x7ff : 0x7df;
    return flags >> old->flag_count || attr->sample_type & ~fields || attr->read_format >> 4
               ? EINVAL
               : 0;
}

static int refusal(const struct perf_event_attr *attr, long cpu)
{
    if (has("paranoid"))
        return EACCES;
    if (has("lockdown") && !attr->exclude_kernel)
        return EPERM;
    /* A real one would slow the test machine's system calls. */
    if (attr->type == PERF_TYPE_TRACEPOINT)
        return ENOENT;
    if (has("no-pmu") && attr->type != PERF_TYPE_SOFTWARE)
        return ENOENT;
    if (has("busy-pmu") && attr->type != PERF_TYPE_SOFTWARE)
        return EBUSY;
    if (has("sparse") && cpu > 0)
        return ENODEV;
    return kernel() ? refusal_by_age(kernel(), attr) : 0;
}

long syscall(long number, ...);
long syscall(long number, ...)
{
    long word[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        word[i] = va_arg(list, long);
    va_end(list);
    int cause = has("rhel6") && number == SYS_memfd_create ? ENOSYS : 0;
    if (number == SYS_perf_event_open) {
        struct perf_event_attr *attr = (void *)word[0];
        cause = has("no-whole-cpus") && (int)word[1] == -1 ? EACCES : refusal(attr, (int)word[2]);
        /* Three more registers in front push other values into the places of R8 to R15. */
        if (has("junk-registers") && attr->sample_regs_user)
            attr->sample_regs_user = 0x1f0fff;
    }
    if (cause) {
        errno = cause;
        return -1;
    }
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long result = real(number, word[0], word[1], word[2], word[3], word[4], word[5]);
    if (number == SYS_perf_event_open && result >= 0 && result < 1024)
        cpu_of_event[result] = (int)word[2];
    return result;
}

/* RHEL 6 restarts a timer on the caller's CPU, so that the event's own goes unsampled. */
int ioctl(int fd, unsigned long request, ...)
{
    va_list list;
    va_start(list, request);
    long argument = va_arg(list, long);
    va_end(list);
    if (has("rhel6") && request == PERF_EVENT_IOC_PERIOD && fd < 1024 &&
        cpu_of_event[fd] != sched_getcpu())
        return (int)syscall(SYS_ioctl, (long)fd, PERF_EVENT_IOC_DISABLE, 0L, 0L, 0L, 0L);
    return (int)syscall(SYS_ioctl, (long)fd, request, argument, 0L, 0L, 0L);
}

int prctl(int option, ...)
{
    va_list list;
    va_start(list, option);
    long second = va_arg(list, long);
    long third = va_arg(list, long);
    va_end(list);
    if (option == PR_SET_SECCOMP && kernel() && !kernel()->has_seccomp) {
        errno = EINVAL;
        return -1;
    }
    return (int)syscall(SYS_prctl, (long)option, second, third, 0L, 0L, 0L);
}

/* A file of the same name in OTHER_FILES stands in for one of /proc or /sys. */
int openat64(int folder, const char *path, int flags, ...)
{
    va_list list;
    va_start(list, flags);
    long mode = va_arg(list, int);
    va_end(list);
    char other[4096];
    long fd = -1;
    if (other_files && (!strncmp(path, "/proc/", 6) || !strncmp(path, "/sys/", 5))) {
        snprintf(other, sizeof other, "%s%s", other_files, strrchr(path, '/'));
        fd = syscall(SYS_openat, (long)folder, other, (long)flags, mode);
    }
    return (int)(fd >= 0 ? fd : syscall(SYS_openat, (long)folder, path, (long)flags, mode));
}

int open64(const char *path, int flags, ...)
{
    va_list list;
    va_start(list, flags);
    int mode = va_arg(list, int);
    va_end(list);
    return openat64(AT_FDCWD, path, flags, mode);
}

/* What _FORTIFY_SOURCE makes of a call without a mode. */
int __openat64_2(int folder, const char *path, int flags);
int __openat64_2(int folder, const char *path, int flags)
{
    return openat64(folder, path, flags, 0);
}
