#include "compat/perf/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "compat/file.h"
#include "compat/syscalls.h"

/* What not every kernel has. Each is tried on top of those accepted before it. */
static const struct feature {
    uint64_t flags, sample_type, read_format;
} features[] = {
    {.flags = ATTR_SAMPLE_ID_ALL},
    {.flags = ATTR_MMAP2},
    {.flags = ATTR_COMM_EXEC},
    {.flags = ATTR_USE_CLOCKID},
    {.sample_type = PERF_SAMPLE_CALLCHAIN},
    {.flags = ATTR_EXCLUDE_CALLCHAIN_USER},
    {.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER},
    {.read_format = PERF_FORMAT_LOST},
};

int perf_open(const struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
    struct perf_event_attr copy = *attr; /* the kernel writes to it on E2BIG */
    copy.size = sizeof copy;
    /* An old kernel takes a longer attr only if all that it does not know is zero. */
    if (!(copy.sample_type & PERF_SAMPLE_REGS_USER))
        copy.sample_regs_user = 0;
    if (!(copy.sample_type & PERF_SAMPLE_STACK_USER))
        copy.sample_stack_user = 0;
    if (!(copy.flags & ATTR_USE_CLOCKID))
        copy.clockid = 0;
    int fd = (int)syscall(SYS_perf_event_open, &copy, pid, cpu, -1, flags);
    if (fd >= 0)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    return fd;
}

bool perf_accepts(perf_opener *open_event, const struct perf_event_attr *attr)
{
    AUTO_CLOSE int fd = open_event(attr, 0, -1, 0);
    return fd >= 0;
}

bool perf_probe(perf_opener *open_event, struct perf_event_attr *attr, struct error *error)
{
    const struct perf_event_attr wanted = *attr;
    if (perf_accepts(open_event, attr))
        return true;
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        attr->flags &= ~features[i].flags;
        attr->sample_type &= ~features[i].sample_type;
        attr->read_format &= ~features[i].read_format;
    }
    if (!perf_accepts(open_event, attr)) {
        attr->flags |= ATTR_EXCLUDE_KERNEL;
        if (!perf_accepts(open_event, attr)) {
            perf_explain(errno, false, error);
            return false;
        }
    }
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        struct perf_event_attr trial = *attr;
        trial.flags |= features[i].flags & wanted.flags;
        trial.sample_type |= features[i].sample_type & wanted.sample_type;
        trial.read_format |= features[i].read_format & wanted.read_format;
        if (perf_accepts(open_event, &trial))
            *attr = trial;
    }
    return true;
}

long perf_paranoia(void)
{
    return read_number("/proc/sys/kernel/perf_event_paranoid", -1);
}

static void explain_denial(int cause, bool is_cpu_wide, struct error *error)
{
    long paranoid = perf_paranoia();
    long needed = is_cpu_wide ? 0 : 2;
    /* SELinux answers EACCES, and a container's seccomp profile EPERM. */
    if (cause == EACCES && (geteuid() == 0 || paranoid <= needed) &&
        read_number("/sys/fs/selinux/enforce", 0) == 1)
        error_set(error,
                  "SELinux is enforcing, and has probably denied it; ausearch -m avc -c oldflame "
                  "shows what, and audit2allow makes the rule");
    else if (geteuid() == 0)
        error_set(error,
                  "%s; allow the call in the container's seccomp profile, and grant "
                  "CAP_SYS_ADMIN%s",
                  strerror(cause), paranoid > 2 ? "" : " or CAP_PERFMON");
    else if (paranoid > needed)
        error_set(error,
                  "kernel.perf_event_paranoid is %ld; run as root or with CAP_SYS_ADMIN, or sysctl "
                  "kernel.perf_event_paranoid=%ld%s",
                  paranoid, needed, is_cpu_wide ? ", or profile a command of your own" : "");
    else
        error_set(error,
                  "%s; run as root, or profile processes of your own where no seccomp profile "
                  "forbids it",
                  strerror(cause));
}

void perf_explain(int cause, bool is_cpu_wide, struct error *error)
{
    if (cause == EACCES || cause == EPERM)
        explain_denial(cause, is_cpu_wide, error);
    else if (cause == EMFILE || cause == ENFILE)
        error_set(error, "%s; raise the limit with ulimit -n", strerror(cause));
    else if (cause == EBUSY || cause == ENOSPC)
        error_set(error, "another program holds the PMU; end it, or use --event cpu");
    else if (cause == ENOMEM)
        error_set(error, "%s; free some memory", strerror(cause));
    else
        error_set(error, "%s; use a kernel built with CONFIG_PERF_EVENTS, outside any sandbox",
                  strerror(cause));
    error_prefix(error, "perf_event_open was refused");
}
