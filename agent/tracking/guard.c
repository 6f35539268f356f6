#include "agent/tracking/guard.h"

#include <setjmp.h>
#include <signal.h>

#include "compat/log.h"

/* A signal handler takes no context. */
static struct {
    struct sigaction earlier_segv, earlier_bus;
    struct tracker *volatile tracker; /* NULL outside tracker_guard */
    struct module *volatile culprit;
    sigjmp_buf exit;
} guard;

static struct module *find_culprit(const struct modules *modules, const void *address)
{
    if (modules->loading)
        return modules->loading;
    ARRAY_EACH (module, modules->by_number)
        if (*module && ((*module)->image.is_in_libdw || module_covers(*module, address)))
            return *module;
    return NULL;
}

static void on_fault(int number, siginfo_t *fault, void *unused)
{
    (void)unused;
    bool was_sent = fault->si_code <= 0;
    if (guard.tracker && !was_sent) {
        guard.culprit = find_culprit(&guard.tracker->modules, fault->si_addr);
        if (guard.culprit)
            siglongjmp(guard.exit, 1);
        /* The next sampler would die of the same record. */
        rings_abandon_record(guard.tracker->rings);
    }
    /* The fault is our own. On return the instruction faults again, for the earlier handler. */
    sigaction(number, number == SIGBUS ? &guard.earlier_bus : &guard.earlier_segv, NULL);
    if (was_sent)
        raise(number);
}

static void install(int number, struct sigaction *earlier)
{
    /* Not deferred, so that leaving the handler needs no system call to unblock the signal. */
    const struct sigaction action = {.sa_sigaction = on_fault,
                                     .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    struct sigaction present;
    if (sigaction(number, &action, &present) == 0 && present.sa_sigaction != on_fault)
        *earlier = present;
}

void guard_install(void)
{
    install(SIGSEGV, &guard.earlier_segv);
    install(SIGBUS, &guard.earlier_bus);
}

bool tracker_guard(struct tracker *tracker, void (*work)(void *), void *argument)
{
    if (sigsetjmp(guard.exit, 0) == 0) {
        guard.tracker = tracker;
        work(argument);
        guard.tracker = NULL;
        hangs_put_down(tracker->access->hangs);
        return true;
    }
    guard.tracker = NULL;
    struct module *module = guard.culprit;
    tracker->modules.loading = NULL;
    tracker->epoch++;
    module->is_usable = false;
    /* What libdw built of it may be half done, so it is left rather than freed. */
    module->image = (struct image){0};
    log_note("%s is damaged or was cut short; stacks will end in it", module->path);
    return false;
}
