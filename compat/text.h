/* Strings that came from outside. */
#pragma once

#include "compat/base.h"

/* Replaces each byte that is not part of valid UTF-8 with '?'. */
void text_make_utf8(char *text);
bool text_is_utf8(const char *text);
/* The size of the character that valid UTF-8 starts with, if it is a control, separates lines or
 * sets the direction of what follows; else 0. */
size_t text_control_at(const char *text, uint32_t *character);
/* Also replaces control characters, which could steer a terminal or forge a line. */
void text_make_printable(char *text);

/* Copies what fits, and always ends the result. */
void text_copy(char *out, size_t size, const char *text);
/* What follows the prefix, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
/* Cuts white space off both ends, in place. */
char *text_trim(char *text);
const char *path_basename(const char *path);
/* Whether it starts with "~/" or a $VARIABLE, which only a shell would expand. */
bool path_needs_shell(const char *path);
/* `out` takes 2 * size + 1 characters, in lower case. */
void text_hex(char *out, const void *bytes, size_t size);

#define UTF8_LONGEST 4
/* Writes one character, and returns where the next goes. */
char *text_put_utf8(char *out, uint32_t character);
