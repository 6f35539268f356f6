/* Which of the other events this host allows. */
#include <fcntl.h>

#include "agent/capture/event_set.h"
#include "agent/capture/heap_library.h"
#include "agent/doctor/examinations.h"
#include "agent/privilege/paths.h"

static bool opens_on_us(const struct settings *settings, enum event_kind kind, int proc_fd,
                        struct perf_event_attr *attr, struct error *error)
{
    struct capture_settings capture = settings->capture;
    capture.events = (struct event_list){{kind}, 1};
    capture.pids = (struct pid_list){{getpid()}, 1};
    capture.cgroup = NULL;
    capture.syscall_stacks = SYSCALL_STACKS_OFF;
    struct target target = {.cgroup.fd = -1};
    struct event_set events = {0};
    bool is_open = target_open(&target, &capture, 0, proc_fd, false, error) &&
                   event_set_open(&events, &capture, (struct pace){1, MIB}, &target, error);
    *attr = events.items[0].attr;
    event_set_close(&events);
    target_close(&target);
    return is_open;
}

static bool allows_off_cpu(const struct settings *settings, int proc_fd, struct error *error)
{
    struct perf_event_attr attr;
    return opens_on_us(settings, EVENT_OFF_CPU, proc_fd, &attr, error) &&
           (faccessat(proc_fd, "self/syscall", F_OK, 0) == 0 ||
            FAIL(error, "threads that stay blocked have no user stacks without /proc/PID/syscall; "
                        "use a kernel built with CONFIG_HAVE_ARCH_TRACEHOOK"));
}

static bool allows_memory(const struct settings *settings, int proc_fd, struct error *error)
{
    struct perf_event_attr attr;
    if (!opens_on_us(settings, EVENT_MEMORY, proc_fd, &attr, error))
        return false;
    if (faccessat(proc_fd, "self/pagemap", F_OK, 0) != 0)
        return FAIL(error, "--event memory needs /proc/PID/pagemap; use a kernel built with "
                           "CONFIG_PROC_PAGE_MONITOR");
    return attr.sample_type & PERF_SAMPLE_DATA_PAGE_SIZE ||
           FAIL(error, "--event memory also counts old pages that are written after a fork; Linux "
                       "5.11 or later tells them apart");
}

static bool allows_heap(const struct settings *settings, int proc_fd, struct error *error)
{
    (void)settings, (void)proc_fd;
    AUTO_FREE char *library = find_heap_library(error);
    return library != NULL;
}

/* A lack is a limit only to those who have asked for that event. */
void examine_other_events(const struct settings *settings, finding_list *findings)
{
    static const struct {
        enum event_kind kind;
        const char *check;
        bool (*is_allowed)(const struct settings *settings, int proc_fd, struct error *error);
    } others[] = {{EVENT_OFF_CPU, "off_cpu", allows_off_cpu},
                  {EVENT_MEMORY, "memory", allows_memory},
                  {EVENT_HEAP, "heap", allows_heap}};
    struct error error;
    AUTO_CLOSE int proc_fd = open_proc(&error);
    for (size_t i = 0; proc_fd >= 0 && i < COUNT_OF(others); i++) {
        enum event_kind kind = others[i].kind;
        bool is_wanted = event_list_needs(&settings->capture.events, kind) ||
                         (kind == EVENT_OFF_CPU && settings->triggers.rules.count);
        if (others[i].is_allowed(settings, proc_fd, &error))
            findings_add(findings, others[i].check, VERDICT_OK, "--event %s can be used",
                         event_names[kind]);
        else
            findings_add(findings, others[i].check, is_wanted ? VERDICT_LIMITED : VERDICT_OK,
                         "%s%s", is_wanted ? "" : "not in use: ", error.text);
    }
}
