#include "agent/options/items.h"

#include <string.h>

#include "compat/quotes.h"
#include "compat/text.h"

/* More than a key may have, so that a bad key is refused and not taken into the value before it. */
#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"

static bool starts_pair(const char *text)
{
    text += quote_size(text);
    size_t length = strspn(text, KEY_CHARACTERS);
    return length && text[length + strspn(text + length, BLANKS "!")] == '=';
}

static bool cut_quoted(char **rest, char *text, const char *key, const char **value,
                       struct error *error)
{
    char *end = (char *)quoted_end(text);
    if (!end)
        return FAIL(error, "a quote after %s= is not closed; close it", key);
    *rest = end + strspn(end, ",;" BLANKS);
    if (**rest && (*rest == end || !starts_pair(*rest)))
        return FAIL(error,
                    "there is stray text after the quotes of %s=; put the whole value in them, "
                    "and commas between pairs",
                    key);
    *end = '\0';
    *value = unquote(text);
    return true;
}

static bool cut_unquoted(char **rest, char *text, const char *key, const char **value,
                         struct error *error)
{
    char *end = text;
    for (; *(end += span_outside_quotes(end, ",;" BLANKS)); end = *rest) {
        *rest = end + strspn(end, ",;" BLANKS);
        if (!**rest || starts_pair(*rest))
            break;
    }
    *rest = end + strspn(end, ",;" BLANKS);
    *end = '\0';
    *value = text;
    const char *hash = strstr(text, "# ");
    bool has_comment = strstr(text, "; ") || (hash && hash > text && hash[-1] != ' ');
    bool has_half_quote = end > text && end[-1] == '"' && strchr(text, '"') == end - 1;
    if (has_comment || has_half_quote || *text == '=' || (**rest && strchr(text, '=')))
        return FAIL(error,
                    "it is not clear where the value of %s= ends; put it in quotes, and a space "
                    "before a comment",
                    key);
    return true;
}

bool cut_key_and_value(char **rest, const char **key, const char **value, struct error *error)
{
    char *text = text_trim(*rest);
    const char *end = quoted_end(text);
    /* A whole pair may be in quotes, as in "a=b","c=d". */
    if (end && strchr("," BLANKS, *end)) {
        size_t size = quote_size(text);
        memmove((char *)end - size, end, strlen(end) + 1);
        text += size;
    }
    char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return FAIL(error, "'%.80s' will not do; write KEY=VALUE", text);
    *equals = '\0';
    for (char *at = equals - 1; at > text && *at == '!' && strchr(BLANKS, at[-1]); at--)
        memcpy(at - 1, "!", 2);
    *key = unquote(text_trim(text));
    text = equals + 1 + strspn(equals + 1, BLANKS);
    if (text > equals + 1 && !quote_size(text) && starts_pair(text))
        return FAIL(error, "%s= may be empty, or have a value with '='; put that in quotes", *key);
    return (quote_size(text) ? cut_quoted : cut_unquoted)(rest, text, *key, value, error);
}
