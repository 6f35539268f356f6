/* A function that can fail returns false (or -1, or NULL) and fills its last argument with one
 * line for the user: the cause, then the remedy after a semicolon. */
#pragma once

#include "compat/base.h"

struct error {
    char text[768];
};

PRINTF_LIKE(2) void error_set(struct error *error, const char *format, ...);
/* Puts "CONTEXT: " before the text that is there. */
PRINTF_LIKE(2) void error_prefix(struct error *error, const char *format, ...);

/* For `return FAIL(error, ...)`. A macro, so that analyzers see the false. */
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_IN(...) (error_prefix(__VA_ARGS__), false)
