#include "compat/quotes.h"

#include <string.h>

#include "compat/text.h"

/* Both of a pair have the same size. */
static const struct quote {
    const char *opening, *closing;
} quotes[] = {
    {"\"", "\""},
    {"'", "'"},
    {"\xe2\x80\x9c", "\xe2\x80\x9d"},
    {"\xe2\x80\x98", "\xe2\x80\x99"},
};

static const struct quote *find_quote(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(quotes); i++)
        if (text_after(text, quotes[i].opening))
            return &quotes[i];
    return NULL;
}

size_t quote_size(const char *text)
{
    const struct quote *quote = find_quote(text);
    return quote ? strlen(quote->opening) : 0;
}

const char *quoted_end(const char *text)
{
    const struct quote *quote = find_quote(text);
    const char *closing = quote ? strstr(text + strlen(quote->opening), quote->closing) : NULL;
    return closing ? closing + strlen(quote->closing) : NULL;
}

char *unquote(char *text)
{
    const char *end = quoted_end(text);
    if (!end || *end)
        return text;
    size_t size = quote_size(text);
    text[(size_t)(end - text) - size] = '\0';
    return text + size;
}

size_t span_outside_quotes(const char *text, const char *stops)
{
    const char *at = text;
    while (*at && !strchr(stops, *at)) {
        const char *end = at == text || strchr(BLANKS "=:,", at[-1]) ? quoted_end(at) : NULL;
        at = end ? end : at + 1;
    }
    return (size_t)(at - text);
}
