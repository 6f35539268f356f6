/* Quotes in settings: "...", '...', and the curly ones of word processors. There are no escapes. */
#pragma once

#include "compat/base.h"

#define BLANKS " \t"

/* The size in bytes of the opening quote that the text starts with, or 0. */
size_t quote_size(const char *text);
/* What follows the closing quote, if the text starts with a quote that is closed; else NULL. */
const char *quoted_end(const char *text);
/* Takes off quotes that enclose the whole text, in place. */
char *unquote(char *text);
/* Like strcspn, but passes over quoted parts. A quote opens one only at the start of the text or
 * after a blank or one of "=:,", so that the apostrophe of "it's" is a letter. */
size_t span_outside_quotes(const char *text, const char *stops);
