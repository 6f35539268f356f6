/* Text for a terminal, or for a pipe. Whatever is put through here stays text. */
#pragma once

#include "compat/buffer.h"

/* A zeroed one is a pipe: nothing is cut or coloured. */
struct terminal {
    size_t width, height;
    bool has_colour, has_blocks; /* the latter: Unicode's block elements */
};

/* The parameters of SGR escape sequences. */
#define INK_PLAIN ""
#define INK_BOLD "1"
#define INK_FAINT "2"
#define INK_REVERSE "7"
#define INK_RED "31"
#define INK_GREEN "32"
#define INK_YELLOW "33"
#define INK_MAGENTA "35"
#define INK_CYAN "36"

/* Reads the size, NO_COLOR and the locale, whose LC_CTYPE it sets. */
struct terminal terminal_at(int fd);

size_t text_width(const char *text);
void put_text(const struct terminal *terminal, const char *ink, const char *text,
              struct buffer *out);
/* Puts at most `width` columns, with a mark for what was left out of the middle. Returns how
 * many. */
size_t put_fitted(const struct terminal *terminal, const char *ink, const char *text, size_t width,
                  struct buffer *out);
/* Breaks at spaces to fit the terminal, and ends the line. */
void put_paragraph(const struct terminal *terminal, const char *ink, const char *text,
                   struct buffer *out);
void put_spaces(size_t count, struct buffer *out);
