#include "agent/capture/settings.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "agent/privilege/priority.h"
#include "compat/clock.h"
#include "compat/memory.h"
#include "compat/perf/abi.h"

#define YEAR (365 * 86400 * NS_PER_SECOND)
#define MAX_IMPLIED_STACK_BUDGET 999
#define FIELD(name) offsetof(struct capture_settings, name)

static bool parse_pids(const struct option_row *row, const char *text, void *field,
                       struct error *error)
{
    (void)row;
    struct pid_list *pids = field;
    /* Spaces too, as pidof and pgrep print them. */
    static const char separators[] = ", \t\n";
    const char *at = text;
    do {
        size_t length = strcspn(at, separators);
        char *end;
        long pid = strtol(at, &end, 10);
        bool is_name = end < at + length;
        if (!length || (!is_name && (pid <= 0 || pid > INT_MAX)))
            return FAIL(error, "'%s' is not a list of processes; write it as 1234,5678 or nginx",
                        text);
        if (pids->count == MAX_PIDS || strlen(pids->names) + length + 2 > sizeof pids->names)
            return FAIL(error,
                        "more than %d processes, or too many names; use --cgroup or --include",
                        MAX_PIDS);
        if (is_name)
            sprintf(pids->names + strlen(pids->names), "%.*s,", (int)length, at);
        pids->items[pids->count++] = is_name ? 0 : (pid_t)pid;
        at += length + strspn(at + length, separators);
    } while (*at);
    return true;
}

static bool parse_events(const struct option_row *row, const char *text, void *field,
                         struct error *error)
{
    static const char separators[] = ", \t";
    const char *at = text + strspn(text, separators);
    do {
        int length = (int)strcspn(at, separators);
        AUTO_FREE char *name = format_string("%.*s", length, at);
        for (char *mark = name; (mark = strchr(mark, '_'));)
            *mark = '-'; /* as a profile's types are written */
        enum event_kind kind;
        if (!parse_choice(row, name, &kind, error))
            return false;
        event_list_add(field, kind);
        at += length;
        at += strspn(at, separators);
    } while (*at);
    return true;
}

static const char *const unwind_modes[] = {"auto", "dwarf", "fp", NULL};
static const char *const syscall_stack_modes[] = {"auto", "on", "off", NULL};

static const struct option_row rows[] = {
    {.name = "duration",
     .letter = 'd',
     .value_name = "TIME",
     .commands = FOR_SAMPLING,
     .parse = parse_duration,
     .offset = FIELD(duration),
     .least = 10 * NS_PER_MS,
     .most = YEAR,
     .help =
         "length of a capture (10s; with a command, until it ends), of a window (60s), or of top"},
    {.name = "frequency",
     .letter = 'F',
     .value_name = "HZ",
     .commands = FOR_SAMPLING,
     .parse = parse_frequency,
     .offset = FIELD(frequency),
     .least = 1,
     .most = 20000,
     .help = "samples a second on each busy CPU (99, or 19 for run); for off-cpu or memory "
             "alone, the most stacks to take (999, 199)"},
    {.name = "pid",
     .letter = 'p',
     .value_name = "PID[,PID]",
     .commands = FOR_SAMPLING,
     .repeats = OPTION_LIST,
     .parse = parse_pids,
     .offset = FIELD(pids),
     .help = "profile these processes, or all of a name, with the threads and children that they "
             "start"},
    {.name = "cgroup",
     .value_name = "PATH",
     .commands = FOR_SAMPLING,
     .parse = parse_text,
     .offset = FIELD(cgroup),
     .help = "profile this cgroup and those below it: its folder, or a name such as "
             "system.slice/nginx.service"},
    {.name = "event",
     .value_name = "LIST",
     .fallback = "cpu",
     .commands = FOR_SAMPLING,
     .repeats = OPTION_LIST,
     .parse = parse_events,
     .offset = FIELD(events),
     .choices = event_names,
     .help = "what to sample, with commas between: cpu, off-cpu, wall, memory, heap, page-faults, "
             "and with a PMU cycles, instructions and cache-misses"},
    {.name = "unwind",
     .value_name = "auto|dwarf|fp",
     .fallback = "auto",
     .commands = FOR_SAMPLING,
     .parse = parse_choice,
     .offset = FIELD(unwind),
     .choices = unwind_modes,
     .help = "dwarf uses no frame pointers; fp uses nothing else, and copies no stack"},
    {.name = "stack-size",
     .value_name = "SIZE",
     .commands = FOR_SAMPLING,
     .parse = parse_size,
     .offset = FIELD(stack_size),
     .least = 256,
     .most = 64 * KIB,
     .help = "stack to copy with each sample (64K, or as the rings and the stacks' depths allow)"},
    {.name = "syscall-stacks",
     .value_name = "auto|on|off",
     .fallback = "auto",
     .commands = FOR_SAMPLING,
     .parse = parse_choice,
     .offset = FIELD(syscall_stacks),
     .choices = syscall_stack_modes,
     .help = "on RHEL 6 and 7, get the callers of system calls by making all of the host's take a "
             "slower way into the kernel; auto does so for off-cpu, and for record where "
             "real-time priority is refused"},
    {.name = "no-runtimes",
     .commands = FOR_SAMPLING,
     .parse = parse_switch,
     .offset = FIELD(skips_runtimes),
     .help = "show native frames only: read nothing of Java, Python or any other language"},
    {.name = "timestamps",
     .commands = FOR_CAPTURES,
     .parse = parse_switch,
     .offset = FIELD(keeps_times),
     .help = "keep each sample's time and thread id, which makes profiles larger"},
    {.name = "ring-memory",
     .value_name = "SIZE",
     .fallback = "128M",
     .commands = FOR_SAMPLING,
     .parse = parse_size,
     .offset = FIELD(ring_memory),
     .least = 64 * KIB,
     .most = 16384 * MIB,
     .help = "the most memory to lock for the rings of all CPUs together"},
    {.name = "every",
     .value_name = "TIME",
     .commands = FOR_RUN,
     .parse = parse_duration,
     .offset = FIELD(every),
     .most = YEAR,
     .help = "take one window, at a random moment, in each such interval, and rest in between"},
    {.name = "random-delay",
     .value_name = "TIME",
     .commands = FOR_RECORD,
     .parse = parse_duration,
     .offset = FIELD(random_delay),
     .most = YEAR,
     .help = "first wait for up to this long, so that a fleet's cron jobs spread out"},
    {.name = "keep-history",
     .commands = FOR_RECORD,
     .parse = parse_switch,
     .offset = FIELD(keeps_history),
     .help = "with neither -o nor a backend, add the profile to the history, as run does"},
    {.name = "deadline",
     .value_name = "TIME",
     .commands = FOR_RECORD | FOR_FLUSH,
     .parse = parse_duration,
     .offset = FIELD(deadline),
     .least = NS_PER_SECOND,
     .most = YEAR,
     .help = "exit by this long after starting, whatever happens (5m after the capture's end)"},
};

static bool finish(void *settings, struct error *error)
{
    const struct capture_settings *capture = settings;
    return !(capture->pids.count && capture->cgroup) ||
           FAIL(error, "--pid and --cgroup exclude each other; give one");
}

const struct option_group capture_options = {"Sampling", rows, COUNT_OF(rows), finish};

static bool has_only_stack_budgets(const struct event_list *events)
{
    for (size_t i = 0; i < events->count; i++)
        if (!event_has_stack_budget(events->items[i]))
            return false;
    return true;
}

static int64_t stack_budget_beside(int64_t frequency)
{
    return MIN(10 * frequency + 9, MAX(frequency, MAX_IMPLIED_STACK_BUDGET));
}

int64_t capture_rate_of(const struct capture_settings *capture, enum event_kind kind,
                        int64_t frequency)
{
    return event_has_stack_budget(kind) && !has_only_stack_budgets(&capture->events)
               ? stack_budget_beside(frequency)
               : frequency;
}

int64_t capture_default_frequency(const struct capture_settings *capture, int64_t usual)
{
    return has_only_stack_budgets(&capture->events) ? stack_budget_beside(usual) : usual;
}

/* Nearly all waiting is in system calls, and no reader holds a thread that is about to wait. */
bool capture_wants_syscall_stacks(const struct capture_settings *capture)
{
    if (capture->syscall_stacks == SYSCALL_STACKS_ON ||
        capture->syscall_stacks == SYSCALL_STACKS_OFF)
        return capture->syscall_stacks == SYSCALL_STACKS_ON;
    return event_list_needs(&capture->events, EVENT_OFF_CPU) ||
           (capture->syscall_stacks == SYSCALL_STACKS_AUTO_IN_RECORD &&
            !priority_can_be_realtime());
}

bool capture_samples_alike(const struct capture_settings *a, const struct capture_settings *b)
{
    return a->events.count == b->events.count &&
           memcmp(a->events.items, b->events.items, a->events.count * sizeof *a->events.items) ==
               0 &&
           a->frequency == b->frequency && a->unwind == b->unwind &&
           a->stack_size == b->stack_size && a->ring_memory == b->ring_memory &&
           a->syscall_stacks == b->syscall_stacks && a->pids.count == b->pids.count &&
           memcmp(a->pids.items, b->pids.items, a->pids.count * sizeof(pid_t)) == 0 &&
           strcmp(a->pids.names, b->pids.names) == 0 &&
           strcmp(a->cgroup ? a->cgroup : "", b->cgroup ? b->cgroup : "") == 0;
}
