#include "export/backends/pairs.h"

#include <ctype.h>
#include <string.h>

#include "compat/quotes.h"
#include "compat/text.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_"

static char plain(char letter)
{
    return (char)(letter == '_' ? '-' : tolower((unsigned char)letter));
}

bool key_equals(const char *text, size_t length, const char *key)
{
    for (; length && plain(*text) == *key; length--, text++)
        key++;
    return !length && !*key;
}

/* The word that comes next, seen as a key. */
struct key {
    const char *text;
    size_t length;
    enum value_form form;
    const char *equals; /* NULL if no '=' follows it */
};

static struct key peek_key(const char *at, form_finder *find_form)
{
    at += strspn(at, BLANKS);
    at += strspn(at, "-");
    size_t length = strspn(at, KEY_CHARACTERS);
    const char *next = at + length + strspn(at + length, BLANKS);
    return (struct key){at, length, find_form(at, length), length && *next == '=' ? next : NULL};
}

static bool starts_known_pair(const char *at, form_finder *find_form)
{
    struct key key = peek_key(at, find_form);
    return key.equals && key.form;
}

/* Whether a word with '=' belongs to the header before it, which so far ends in `last`: as in
 * "Cookie: a=b; c=d", or in base64 with its padding. */
static bool continues_header(char last, struct key key, form_finder *find_form)
{
    const char *after = key.equals + strspn(key.equals, "=");
    bool is_padding = !after[strspn(after, BLANKS)] ||
                      (isblank((unsigned char)*after) && starts_known_pair(after, find_form));
    return !key.form && (is_padding || strchr(":;,", last));
}

/* A value without quotes runs up to the next KEY=. */
static bool find_value_end(char *value, const struct pair *pair, form_finder *find_form, char **end,
                           struct error *error)
{
    bool is_header = pair->form == VALUE_HEADER;
    for (*end = value; *(*end += span_outside_quotes(*end, BLANKS)); *end += strspn(*end, BLANKS)) {
        struct key next = peek_key(*end, find_form);
        char last = (*end)[-1];
        if (!next.equals && next.form && memchr(next.text, '-', next.length))
            return FAIL(error, "%.*s has no '='; write each setting as KEY=VALUE", (int)next.length,
                        next.text);
        if (!next.equals || (is_header && continues_header(last, next, find_form)))
            continue;
        return !is_header || (next.form && !strchr(":;,", last)) ||
               FAIL(error, "it is not clear where a header ends; write header=\"Name: value\"");
    }
    return true;
}

/* Looks for a list, or for settings that commas or semicolons were meant to set apart. In a query
 * such text may be the server's, unless it names a file. */
static bool check_separators(const struct pair *pair, form_finder *find_form, struct error *error)
{
    const char *query = pair->value + strcspn(pair->value, "?");
    for (const char *at = pair->value; *(at += strcspn(at, ",;"));) {
        const char *next = at + 1 + strspn(at + 1, BLANKS);
        struct key key = peek_key(next, find_form);
        bool is_file = key.form == VALUE_PATH || key.form == VALUE_SECRET_PATH;
        bool is_free_text = at > query || pair->form == VALUE_HEADER;
        if (key.equals && key.form && (!is_free_text || is_file))
            return FAIL(error,
                        "'%c' stands before %.*s=; put a space between settings, and give "
                        "each backend a line or a flag of its own",
                        *at, (int)key.length, key.text);
        if (!is_free_text &&
            (*next == '/' || text_after(next, "http://") || text_after(next, "https://")))
            return FAIL(error, "%s= has a list; give each backend a line or a flag of its own",
                        pair->key);
        at = next;
    }
    return true;
}

static bool check_unquoted(const struct pair *pair, form_finder *find_form, struct error *error)
{
    bool is_path = pair->form == VALUE_PATH || pair->form == VALUE_SECRET_PATH;
    const char *more = strpbrk(pair->value, BLANKS);
    if (!pair->form)
        return true;
    if (!check_separators(pair, find_form, error))
        return false;
    bool is_stray = pair->form == VALUE_WORD || pair->form == VALUE_URL ||
                    (is_path && more && (strpbrk(more, ":=\"#;") || strchr(",;", more[-1])));
    return !more || !is_stray ||
           FAIL(error,
                "there is stray text after the value of %s=; write each setting as KEY=VALUE, "
                "and put a value with spaces in quotes",
                pair->key);
}

static bool cut_quoted(char **rest, char *value, struct pair *pair, struct error *error)
{
    char *end = (char *)quoted_end(value);
    if (!end)
        return FAIL(error, "a quote is not closed; close it");
    char *next = end + strspn(end, ",;");
    if (next == end && *next && !isblank((unsigned char)*next))
        return FAIL(error, "there is stray text after a quote; write each setting as KEY=VALUE");
    *rest = *end ? end + 1 : end;
    *end = '\0';
    pair->value = text_trim(unquote(value));
    return true;
}

bool pair_cut(char **rest, form_finder *find_form, struct pair *pair, struct error *error)
{
    struct key key = peek_key(*rest, find_form);
    char *key_end = (char *)key.text + key.length;
    if (!key.equals && (!key.form || (*key_end && !isblank((unsigned char)*key_end))))
        return FAIL(error, "there is stray text; write KIND=URL, then each setting as KEY=VALUE");
    char *value = key.equals ? (char *)key.equals + 1 : key_end;
    bool is_empty =
        !key.equals || (isblank((unsigned char)*value) && starts_known_pair(value, find_form));
    value += strspn(value, BLANKS);
    *key_end = '\0';
    for (char *at = (char *)key.text; *at; at++)
        *at = plain(*at);
    *pair = (struct pair){key.text, "", key.form};
    *rest = value;
    if (is_empty)
        return true;
    if (quote_size(value))
        return cut_quoted(rest, value, pair, error);
    char *end;
    if (!find_value_end(value, pair, find_form, &end, error))
        return false;
    *rest = *end ? end + 1 : end;
    while (end > value && strchr(BLANKS ",;", end[-1]))
        end--;
    *end = '\0';
    pair->value = value;
    return check_unquoted(pair, find_form, error);
}
