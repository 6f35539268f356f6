#include "agent/capture/shortfalls.h"

#include <fcntl.h>
#include <inttypes.h>

#include "agent/privilege/capabilities.h"
#include "agent/privilege/priority.h"
#include "compat/file.h"
#include "compat/log.h"
#include "compat/perf/probe.h"

static bool sees_whole_target(const struct survey *survey, struct error *error)
{
    return !survey->target->is_narrowed ||
           FAIL(error,
                "only this user's processes and their children are profiled, since "
                "kernel.perf_event_paranoid is %ld; for all, run as root or with CAP_SYS_ADMIN",
                perf_paranoia());
}

static bool reads_others(const struct survey *survey, struct error *error)
{
    return survey->events->scope == SCOPE_THREADS || survey->target->kind == TARGET_COMMAND ||
           (has_capability(CAP_SYS_PTRACE) &&
            (has_capability(CAP_DAC_READ_SEARCH) || has_capability(CAP_DAC_OVERRIDE))) ||
           FAIL(error, "other users' processes may lack stacks and names, since their files "
                       "cannot be read; run as root, or with CAP_SYS_PTRACE and "
                       "CAP_DAC_READ_SEARCH");
}

static bool sees_kernel(const struct survey *survey, struct error *error)
{
    if (!(survey->events->attr.flags & ATTR_EXCLUDE_KERNEL))
        return true;
    if (perf_paranoia() > 1 && !has_capability(CAP_SYS_ADMIN))
        return FAIL(error, "time in the kernel is left out of stacks; run as root, or sysctl "
                           "kernel.perf_event_paranoid=1");
    return FAIL(error, "time in the kernel is left out of stacks, since a security policy forbids "
                       "sampling it; see /sys/kernel/security/lockdown and the audit log");
}

static bool names_kernel(const struct survey *survey, struct error *error)
{
    if (survey->events->attr.flags & ATTR_EXCLUDE_KERNEL || kallsyms_has_addresses())
        return true;
    return FAIL(error, "kernel functions get no names, since /proc/kallsyms hides addresses; %s",
                read_number("/proc/sys/kernel/kptr_restrict", 0) > 1
                    ? "sysctl kernel.kptr_restrict=1, and run as root or with CAP_SYSLOG"
                    : "run as root, or with CAP_SYSLOG");
}

static bool has_callers(const struct survey *survey, struct error *error)
{
    const struct events *events = survey->events;
    bool has_chains =
        events->attr.sample_type & PERF_SAMPLE_CALLCHAIN && !events->quirks.has_bp_in_bx;
    bool wants_copy = survey->settings->unwind != UNWIND_FRAME_POINTERS;
    if (events->wanted_copy || (has_chains && !wants_copy))
        return true;
    if (has_chains)
        return FAIL(error, "this kernel cannot copy stacks, so only code with frame pointers has "
                           "callers; build with -fno-omit-frame-pointer, or update the kernel");
    return FAIL(error,
                "this kernel gives no callers, so samples hold only the running function; %s",
                wants_copy ? "update the kernel" : "try --unwind auto");
}

static bool copies_enough(const struct survey *survey, struct error *error)
{
    uint32_t copy = survey->events->attr.sample_stack_user;
    return copy + 8 >= survey->events->wanted_copy ||
           FAIL(error,
                "only %" PRIu32 " KiB of each stack is copied; for more, lower -F, or raise "
                "ulimit -l, --ring-memory and --max-memory",
                copy / 1024);
}

static bool keeps_rate(const struct survey *survey, struct error *error)
{
    int64_t wanted = survey->settings->frequency;
    int64_t allowed = allowed_frequency(wanted);
    return allowed == wanted || FAIL(error,
                                     "the kernel allows only %" PRId64 " Hz; sysctl "
                                     "kernel.perf_event_max_sample_rate=%" PRId64 ", or lower -F",
                                     allowed, wanted);
}

static bool has_kernel_callers(const struct survey *survey, struct error *error)
{
    return !survey->events->quirks.has_bp_in_bx ||
           FAIL(error, "this kernel loses the frame pointer on an interrupt, so kernel frames "
                       "have no kernel callers; only a newer kernel mends that");
}

static bool has_syscall_callers(const struct survey *survey, struct error *error)
{
    return !events_lose_syscall_stacks(survey->events) ||
           (!event_list_needs(&survey->settings->events, EVENT_OFF_CPU) &&
            priority_can_be_realtime()) ||
           FAIL(error,
                "most time in system calls has no callers, since this kernel does not save the "
                "stack pointer there; %s",
                capture_wants_syscall_stacks(survey->settings)
                    ? "run as root, after mount -t debugfs none /sys/kernel/debug"
                    : "allow oldflame real-time priority, or give --syscall-stacks on, which slows "
                      "all system calls a little");
}

const struct shortfall shortfalls[] = {
    {"scope", "the whole target may be sampled", sees_whole_target},
    {"files", "the target's files may be read", reads_others},
    {"callers", "the kernel gives what unwinding needs", has_callers},
    {"stack_copy", "the rings afford the stack copy that was asked for", copies_enough},
    {"rate", "the kernel allows the rate that was asked for", keeps_rate},
    {"kernel_time", "time in the kernel is sampled", sees_kernel},
    {"kernel_names", NULL, names_kernel},
    {"kernel_callers", NULL, has_kernel_callers},
    {"syscall_callers", NULL, has_syscall_callers},
};
const size_t shortfall_count = COUNT_OF(shortfalls);

void shortfalls_tell(const struct survey *survey, unsigned *told)
{
    struct error error;
    for (size_t i = 0; i < shortfall_count && log_shows(LOG_NOTES); i++) {
        if (!(*told >> i & 1) && !shortfalls[i].is_absent(survey, &error)) {
            log_note("%s", error.text);
            *told |= 1U << i;
        }
    }
}
