#include "export/report/terminal.h"

#include <langinfo.h>
#include <locale.h>
#include <string.h>
#include <sys/ioctl.h>
#include <wchar.h>

#include "compat/memory.h"
#include "compat/text.h"

#define CUT_MARK ".."

struct terminal terminal_at(int fd)
{
    if (!isatty(fd))
        return (struct terminal){0};
    struct winsize size = {0};
    ioctl(fd, TIOCGWINSZ, &size);
    const char *no_colour = getenv("NO_COLOR");
    const char *kind = getenv("TERM");
    setlocale(LC_CTYPE, "");
    return (struct terminal){
        .width = size.ws_col ? size.ws_col : 80,
        .height = size.ws_row ? size.ws_row : 24,
        .has_colour = !(no_colour && *no_colour) && kind && strcmp(kind, "dumb") != 0,
        .has_blocks = strcmp(nl_langinfo(CODESET), "UTF-8") == 0,
    };
}

/* Moves past one UTF-8 character, and returns its width. */
static size_t step(const char **at)
{
    wchar_t character;
    int width = mbtowc(&character, *at, 4) > 1 ? wcwidth(character) : 1;
    uint32_t control;
    size_t marks = text_control_at(*at, &control); /* it is shown as so many question marks */
    do
        ++*at;
    while ((**at & 0xc0) == 0x80);
    return marks ? marks : width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += step(&text);
    return width;
}

/* The end of the longest start of the text that fits. */
static const char *fitting_end(const char *text, size_t width)
{
    size_t used = 0;
    for (const char *next = text; *next && (used += step(&next)) <= width;)
        text = next;
    return text;
}

void put_text(const struct terminal *terminal, const char *ink, const char *text,
              struct buffer *out)
{
    bool is_inked = terminal->has_colour && *ink && *text;
    if (is_inked)
        buffer_printf(out, "\033[%sm", ink);
    size_t start = out->size;
    buffer_append(out, text, strlen(text));
    text_make_printable(out->data + start);
    if (is_inked)
        buffer_printf(out, "\033[0m");
}

size_t put_fitted(const struct terminal *terminal, const char *ink, const char *text, size_t width,
                  struct buffer *out)
{
    size_t whole = text_width(text);
    if (whole <= width) {
        put_text(terminal, ink, text, out);
        return whole;
    }
    size_t room = MAX(width, strlen(CUT_MARK)) - strlen(CUT_MARK);
    const char *tail = text;
    for (size_t left = whole; left > room / 2;)
        left -= step(&tail);
    const char *head_end = fitting_end(text, room - room / 2);
    AUTO_FREE char *cut = format_string("%.*s" CUT_MARK "%s", (int)(head_end - text), text, tail);
    put_text(terminal, ink, cut, out);
    return text_width(cut);
}

void put_paragraph(const struct terminal *terminal, const char *ink, const char *text,
                   struct buffer *out)
{
    while (*text) {
        const char *end = fitting_end(text, terminal->width ? MAX(terminal->width, 2) : SIZE_MAX);
        const char *space = *end ? memrchr(text, ' ', (size_t)(end - text) + 1) : NULL;
        end = space && space > text ? space : end;
        AUTO_FREE char *line = format_string("%.*s", (int)(end - text), text);
        put_text(terminal, ink, line, out);
        buffer_printf(out, "\n");
        text = end + strspn(end, " ");
    }
}

void put_spaces(size_t count, struct buffer *out)
{
    buffer_printf(out, "%*s", (int)count, "");
}
