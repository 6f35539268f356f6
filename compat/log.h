/* Messages to stderr, one line each, with control characters replaced. */
#pragma once

#include "compat/base.h"

enum log_level {
    LOG_WARNINGS, /* cron mails any output, so success is silent */
    LOG_NOTES,    /* a terminal, or a service's journal */
    LOG_DETAILS,  /* --verbose */
};

/* Call before the first fork: all processes then share one rate limit. */
void log_init(void);
void log_set_level(enum log_level level);
bool log_shows(enum log_level level);

/* Something failed or was lost. In ten minutes, at most ten lines of a kind are printed. */
PRINTF_LIKE(1) void log_warning(const char *format, ...);
/* Something was given up, but the run still succeeds. Limited like warnings. */
PRINTF_LIKE(1) void log_note(const char *format, ...);
PRINTF_LIKE(1) void log_detail(const char *format, ...);
