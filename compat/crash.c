#include "compat/crash.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "compat/base.h"

static const struct {
    int number;
    const char *name;
} faults[] = {{SIGSEGV, "SIGSEGV"},
              {SIGBUS, "SIGBUS"},
              {SIGILL, "SIGILL"},
              {SIGFPE, "SIGFPE"},
              {SIGABRT, "SIGABRT"}};

static struct iovec text_part(const char *text)
{
    return (struct iovec){(char *)text, strlen(text)};
}

static void report(int number)
{
    char comm[17] = "";
    prctl(PR_GET_NAME, comm);
    size_t fault = 0;
    while (fault + 1 < COUNT_OF(faults) && faults[fault].number != number)
        fault++;
    const struct iovec line[] = {text_part("oldflame: "), text_part(comm),
                                 text_part(" crashed with "), text_part(faults[fault].name),
                                 text_part("; this is a fault in oldflame, so please report it\n")};
    ssize_t ignored = writev(STDERR_FILENO, line, COUNT_OF(line));
    (void)ignored;
    signal(number, SIG_DFL);
    raise(number);
}

void crash_report_faults(void)
{
    /* The fault may be that the stack has run out. */
    static char stack[64 * KIB];
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && present.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    const struct sigaction action = {.sa_handler = report, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        /* A sanitizer's handler has more to tell. */
        struct sigaction before;
        if (sigaction(faults[i].number, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(faults[i].number, &action, NULL);
    }
}
