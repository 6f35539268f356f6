#include "agent/capture/event_kinds.h"

#include <errno.h>

#include "agent/capture/period.h"
#include "compat/clock.h"
#include "compat/perf/probe.h"
#include "compat/random.h"

/* Long enough that the clock under an off-CPU capture never takes a sample. */
#define ENDLESS_PERIOD (UINT64_C(1) << 60)

/* At this many page faults a second, a CPU gives -F samples. None can take ten times as many. */
#define BRISK_FAULT_RATE 200000

const char *const event_names[] = {"cpu",          "off-cpu",      "page-faults", "cycles",
                                   "instructions", "cache-misses", NULL};

static const struct {
    uint32_t type;
    uint64_t config;
    struct event_value value;
} kinds[] = {
    [EVENT_CPU] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, {"cpu", "nanoseconds"}},
    [EVENT_OFF_CPU] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, {"off_cpu", "nanoseconds"}},
    [EVENT_PAGE_FAULTS] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, {"page_faults", "count"}},
    [EVENT_CYCLES] = {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, {"cycles", "count"}},
    [EVENT_INSTRUCTIONS] = {PERF_TYPE_HARDWARE,
                            PERF_COUNT_HW_INSTRUCTIONS,
                            {"instructions", "count"}},
    [EVENT_CACHE_MISSES] = {PERF_TYPE_HARDWARE,
                            PERF_COUNT_HW_CACHE_MISSES,
                            {"cache_misses", "count"}},
    [EVENT_SWITCH_STACKS] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    [EVENT_FAST_CLOCK] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    [EVENT_EACH_PAGE_FAULT] = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
};

struct event_value event_value_of(enum event_kind kind)
{
    return kinds[kind].value;
}

static void shape(enum event_kind kind, struct perf_event_attr *attr)
{
    attr->type = kinds[kind].type;
    attr->config = kinds[kind].config;
    if (event_is_dense(kind))
        attr->flags &= ~(uint64_t)ATTR_SIDE_BAND;
    if (kind == EVENT_PAGE_FAULTS || kind == EVENT_EACH_PAGE_FAULT)
        attr->sample_type |= PERF_SAMPLE_ADDR;
    if (kind == EVENT_CPU || kind == EVENT_FAST_CLOCK) {
        attr->sample_period =
            (uint64_t)choose_timer_period((int64_t)attr->sample_period, random_seed());
    } else if (kind == EVENT_OFF_CPU) {
        attr->flags |= ATTR_CONTEXT_SWITCH;
        attr->sample_period = ENDLESS_PERIOD;
    } else if (event_is_dense(kind)) {
        attr->sample_period = 1;
    } else if (kind == EVENT_PAGE_FAULTS) {
        /* Fixed: a period that the kernel varies follows the bursts, and weighs them wrongly. */
        attr->sample_period = (uint64_t)choose_count_period(
            (int64_t)attr->sample_period * BRISK_FAULT_RATE / NS_PER_SECOND, random_seed());
    } else {
        /* The kernel finds the period that gives this rate, and tells it with each sample. A PMU
         * may be unable to leave out idle time, and counts none anyway. */
        attr->flags = (attr->flags | ATTR_FREQ) & ~(uint64_t)ATTR_EXCLUDE_IDLE;
        attr->sample_period = (uint64_t)NS_PER_SECOND / attr->sample_period;
        attr->sample_type |= PERF_SAMPLE_PERIOD;
    }
}

bool event_adapt(enum event_kind kind, struct perf_event_attr *attr, struct error *error)
{
    if (kind == EVENT_OFF_CPU && attr->flags & ATTR_EXCLUDE_KERNEL)
        return FAIL(error, "--event off-cpu needs to see into the kernel, where threads block; run "
                           "as root without lockdown, or set kernel.perf_event_paranoid to 1");
    shape(kind, attr);
    if (kind == EVENT_CPU || kind == EVENT_FAST_CLOCK)
        return true;
    AUTO_CLOSE int fd = perf_open(attr, 0, -1, 0);
    int cause = errno;
    /* Kernels differ in how they say that they lack something. */
    bool is_lacking = fd < 0 && (cause == EINVAL || cause == ENOENT || cause == ENODEV ||
                                 cause == EOPNOTSUPP || cause == ENOSYS);
    if (kind == EVENT_OFF_CPU && (is_lacking || !(attr->flags & ATTR_USE_CLOCKID)))
        return FAIL(error, "--event off-cpu needs records of context switches, which this kernel "
                           "does not write; use RHEL 7.9, or Linux 4.3 or later");
    if (is_lacking && kind >= EVENT_CYCLES && kind <= EVENT_CACHE_MISSES)
        return FAIL(
            error,
            "--event %s needs a PMU that can sample it, and this CPU or virtual machine has "
            "none; use --event cpu, or enable the hypervisor's virtual PMU",
            event_names[kind]);
    if (fd < 0)
        perf_explain(cause, false, error);
    return fd >= 0;
}
