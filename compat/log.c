#include "compat/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/hash.h"
#include "compat/text.h"

enum {
    LIMITER_SLOTS = 251,
    LINES_PER_INTERVAL = 10,
    INTERVAL_SECONDS = 600,
};

struct limiter {
    int64_t interval;
    uint32_t lines;
};

static struct limiter *limiters;
static enum log_level shown_level;

void log_init(void)
{
    void *shared = mmap(NULL, LIMITER_SLOTS * sizeof *limiters, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    limiters = shared == MAP_FAILED ? NULL : shared;
}

void log_set_level(enum log_level level)
{
    shown_level = level;
}

bool log_shows(enum log_level level)
{
    return shown_level >= level;
}

/* Races between processes can only let an extra line through. */
static uint32_t count_line(const char *format)
{
    if (!limiters)
        return 1;
    struct limiter *limiter = &limiters[hash_bytes(format, strlen(format)) % LIMITER_SLOTS];
    int64_t interval = monotonic_ns() / (INTERVAL_SECONDS * NS_PER_SECOND);
    if (limiter->interval != interval)
        *limiter = (struct limiter){.interval = interval};
    return ++limiter->lines;
}

__attribute__((format(printf, 2, 0))) static void print_line(enum log_level level,
                                                             const char *format, va_list arguments)
{
    if (!log_shows(level))
        return;
    uint32_t number = level == LOG_DETAILS ? 1 : count_line(format);
    if (number > LINES_PER_INTERVAL)
        return;
    char message[1024];
    vsnprintf(message, sizeof message, format, arguments);
    text_make_printable(message);
    char line[sizeof message + 128];
    /* On a terminal, replace the progress line. */
    snprintf(line, sizeof line, "%soldflame: %s%s\n", isatty(STDERR_FILENO) ? "\r\033[K" : "",
             message, number == LINES_PER_INTERVAL ? " (no more of these for a while)" : "");
    write_all(STDERR_FILENO, line, strlen(line));
}

#define DEFINE_LOGGER(name, level)                                                                 \
    void name(const char *format, ...)                                                             \
    {                                                                                              \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        print_line(level, format, arguments);                                                      \
        va_end(arguments);                                                                         \
    }

DEFINE_LOGGER(log_warning, LOG_WARNINGS)
DEFINE_LOGGER(log_note, LOG_NOTES)
DEFINE_LOGGER(log_detail, LOG_DETAILS)
