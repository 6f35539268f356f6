#include "agent/capture/event_kinds.h"

#include <errno.h>

#include "agent/capture/period.h"
#include "compat/clock.h"
#include "compat/perf/probe.h"
#include "compat/random.h"

/* Long enough that a clock which is there only for other records never takes a sample. */
#define ENDLESS_PERIOD (UINT64_C(1) << 60)

/* At this many page faults a second, a CPU gives -F samples. None can take ten times as many. */
#define BRISK_FAULT_RATE 200000

const char *const event_names[] = {
    [EVENT_CPU] = "cpu",
    [EVENT_PAGE_FAULTS] = "page-faults",
    [EVENT_MEMORY] = "memory",
    [EVENT_HEAP] = "heap",
    [EVENT_OFF_CPU] = "off-cpu",
    [EVENT_CYCLES] = "cycles",
    [EVENT_INSTRUCTIONS] = "instructions",
    [EVENT_CACHE_MISSES] = "cache-misses",
    [EVENT_WALL] = "wall",
    [MAX_EVENTS] = NULL,
};

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

static const struct {
    uint32_t type;
    uint64_t config;
    struct event_value values[MAX_MEASURES + 1];
} kinds[] = {
    [EVENT_CPU] = {SOFTWARE(CPU_CLOCK), {{"cpu", "nanoseconds"}}},
    [EVENT_PAGE_FAULTS] = {SOFTWARE(PAGE_FAULTS), {{"page_faults", "count"}}},
    [EVENT_MEMORY] = {SOFTWARE(PAGE_FAULTS), {{"memory_growth", "bytes"}}},
    [EVENT_HEAP] = {SOFTWARE(CPU_CLOCK),
                    {[MEASURE_ALLOC_OBJECTS] = {"alloc_objects", "count"},
                     [MEASURE_ALLOC_SPACE] = {"alloc_space", "bytes"},
                     [MEASURE_INUSE_OBJECTS] = {"inuse_objects", "count"},
                     [MEASURE_INUSE_SPACE] = {"inuse_space", "bytes"}}},
    [EVENT_OFF_CPU] = {SOFTWARE(CPU_CLOCK), {{"off_cpu", "nanoseconds"}}},
    [EVENT_CYCLES] = {HARDWARE(CPU_CYCLES), {{"cycles", "count"}}},
    [EVENT_INSTRUCTIONS] = {HARDWARE(INSTRUCTIONS), {{"instructions", "count"}}},
    [EVENT_CACHE_MISSES] = {HARDWARE(CACHE_MISSES), {{"cache_misses", "count"}}},
    [EVENT_WALL] = {.values = {{"wall", "nanoseconds"}}},
    [EVENT_SWITCH_STACKS] = {SOFTWARE(CONTEXT_SWITCHES)},
    [EVENT_FAST_CLOCK] = {SOFTWARE(CPU_CLOCK)},
    [EVENT_EACH_PAGE_FAULT] = {SOFTWARE(PAGE_FAULTS)},
    [EVENT_FAULT_STACKS] = {SOFTWARE(PAGE_FAULTS)},
};

const struct event_value *event_values_of(enum event_kind kind)
{
    return kinds[kind].values;
}

bool event_list_has(const struct event_list *list, enum event_kind kind)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == kind)
            return true;
    return false;
}

void event_list_add(struct event_list *list, enum event_kind kind)
{
    if (!event_list_has(list, kind))
        list->items[list->count++] = kind;
}

bool event_list_needs(const struct event_list *list, enum event_kind kind)
{
    for (size_t i = 0; i < list->count; i++)
        if (kind != EVENT_WALL && event_feeds(kind, list->items[i]))
            return true;
    return false;
}

/* The event fires before the fault is handled, so a page that has a size was there already. Linux
 * 5.11 and later can tell. */
static void shape_for_addresses(struct perf_event_attr *attr)
{
    attr->sample_period = 1;
    attr->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
                        PERF_SAMPLE_DATA_PAGE_SIZE;
    if (!perf_accepts(perf_open, attr))
        attr->sample_type &= ~(uint64_t)PERF_SAMPLE_DATA_PAGE_SIZE;
}

static void shape(enum event_kind kind, struct perf_event_attr *attr)
{
    attr->type = kinds[kind].type;
    attr->config = kinds[kind].config;
    if (attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_PAGE_FAULTS)
        attr->sample_type |= PERF_SAMPLE_ADDR;
    if (kind == EVENT_CPU || kind == EVENT_FAST_CLOCK) {
        attr->sample_period =
            (uint64_t)choose_timer_period((int64_t)attr->sample_period, random_seed());
    } else if (kind == EVENT_OFF_CPU || kind == EVENT_HEAP) {
        attr->flags |= kind == EVENT_OFF_CPU ? ATTR_CONTEXT_SWITCH : 0;
        attr->sample_period = ENDLESS_PERIOD;
    } else if (kind == EVENT_MEMORY) {
        shape_for_addresses(attr);
    } else if (kind == EVENT_SWITCH_STACKS || kind == EVENT_EACH_PAGE_FAULT) {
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

void event_shape_as_side_band(struct perf_event_attr *attr)
{
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_CPU_CLOCK;
    attr->sample_period = ENDLESS_PERIOD;
    attr->flags &= ~(uint64_t)ATTR_CONTEXT_SWITCH;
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
