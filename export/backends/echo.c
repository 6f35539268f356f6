#include "export/backends/echo.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "compat/text.h"
#include "export/backends/url.h"

#define SPACES " \t\r\n\v\f"

enum {
    /* Escapes for HTML, JSON and the like leave letters and digits alone. So each run of those in
     * a secret is looked for, and each piece of a long run, since servers also cut text short. */
    SHORTEST_RUN = 4,
    PIECE = 8,
    /* Shorter text turns up by chance, in a query's numbers and in words that are not base64. */
    SHORTEST_GUESS = 3,
    LONGEST_WORD = 512,
};

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_";

void echo_filter_free(struct echo_filter *filter)
{
    ARRAY_EACH (secret, filter->secrets)
        free(*secret);
    ARRAY_FREE(filter->secrets);
}

static void add_parts(struct echo_filter *filter, const char *text, const char *separators,
                      size_t shortest)
{
    for (size_t length; *(text += strspn(text, separators)); text += length)
        if ((length = strcspn(text, separators)) >= shortest)
            ARRAY_PUSH(filter->secrets, format_string("%.*s", (int)length, text));
}

/* Without its padding. */
static char *encode_base64(const char *text)
{
    size_t bit_count = 8 * strlen(text);
    char *out = allocate(bit_count / 6 + 2, 1);
    for (size_t bit = 0; bit < bit_count; bit += 6) {
        const uint8_t *pair = (const uint8_t *)text + bit / 8;
        out[bit / 6] = base64_digits[(pair[0] << 8 | pair[1]) >> (10 - bit % 8) & 63];
    }
    return out;
}

void echo_filter_add_login(struct echo_filter *filter, const char *user_and_password)
{
    if (!user_and_password || !*user_and_password)
        return;
    ARRAY_PUSH(filter->secrets, encode_base64(user_and_password));
    add_parts(filter, user_and_password, SPACES, 1);
    add_parts(filter, user_and_password, SPACES ":", 1);
}

/* Decodes the base64 at the start of the text, in either alphabet. Returns the characters used. */
static size_t decode_base64(const char *text, char *out)
{
    size_t length = strspn(text, base64_digits);
    uint32_t bits = 0;
    for (size_t i = 0, held = 0; i < length; i++) {
        uint32_t digit = (uint32_t)(strchr(base64_digits, text[i]) - base64_digits);
        bits = bits << 6 | (digit < 64 ? digit : digit - 2);
        if ((held += 6) >= 8) {
            held -= 8;
            uint8_t byte = (uint8_t)(bits >> held);
            *out++ = (char)(byte ? byte : ' ');
        }
    }
    *out = '\0';
    return length;
}

void echo_filter_add_header(struct echo_filter *filter, const char *line)
{
    /* Messages about limits name the tenant, which is no secret. */
    if (!line || !strchr(line, ':') || !strncasecmp(line, "X-Scope-OrgID:", 14) ||
        !strncasecmp(line, "Content-Type:", 13))
        return;
    const char *value = strchr(line, ':') + 1;
    value += strspn(value, SPACES);
    const char *scheme_end = strcasestr(line, "Authorization:") ? strchr(value, ' ') : NULL;
    add_parts(filter, scheme_end ? scheme_end : value, SPACES, 1);
    if (scheme_end && !strncasecmp(value, "Basic ", 6)) {
        AUTO_FREE char *login = copy_string(value);
        decode_base64(scheme_end + strspn(scheme_end, SPACES), login);
        echo_filter_add_login(filter, login);
    }
}

void echo_filter_add_url(struct echo_filter *filter, const char *url)
{
    if (!url)
        return;
    AUTO_FREE char *copy = copy_string(url_after_scheme(url));
    char *query = copy;
    char *login = strsep(&query, "?");
    login[strcspn(login, "/")] = '\0';
    if (strchr(login, '@')) {
        *strrchr(login, '@') = '\0';
        url_unescape(login);
        echo_filter_add_login(filter, login);
    }
    while (query) {
        char *parameter = strsep(&query, "&");
        url_unescape(parameter);
        /* A name such as "token" is also a word of the server's own, so it counts only beside a
         * value too short to be looked for alone. */
        const char *value = strchr(parameter, '=');
        add_parts(filter, value && strlen(value + 1) >= SHORTEST_GUESS ? value + 1 : parameter,
                  SPACES, SHORTEST_GUESS);
    }
}

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character);
}

static bool holds_whole(const char *word, const char *secret)
{
    size_t length = strlen(secret);
    for (const char *at = word; (at = strcasestr(at, secret)); at++)
        if (length >= SHORTEST_RUN ||
            ((at == word || !is_word_character(at[-1])) && !is_word_character(at[length])))
            return true;
    return false;
}

static bool holds_piece(const char *word, const char *secret)
{
    for (size_t run; *secret; secret += MAX(run, 1)) {
        for (run = 0; is_word_character(secret[run]);)
            run++;
        size_t size = MIN(run, PIECE);
        for (size_t start = 0; run >= SHORTEST_RUN && start + size <= run; start++) {
            char piece[PIECE + 1];
            text_copy(piece, size + 1, secret + start);
            if (strcasestr(word, piece))
                return true;
        }
    }
    return false;
}

/* Covers escaped secrets whose runs are all short, such as "a1&b2<c3": in any escaping, the letters
 * and digits still come in their order. */
static bool holds_escaped(const char *word, const char *secret)
{
    size_t found = 0;
    if (!strpbrk(word, "\\&"))
        return false;
    for (; *secret; secret++) {
        if (!is_word_character(*secret))
            continue;
        if (!(word = strchr(word, *secret)))
            return false;
        word++;
        found++;
    }
    return found >= SHORTEST_GUESS;
}

static bool holds_secret(const struct echo_filter *filter, const char *word, size_t shortest)
{
    ARRAY_EACH (secret, filter->secrets)
        if (strlen(*secret) >= shortest &&
            (holds_whole(word, *secret) || holds_piece(word, *secret) ||
             holds_escaped(word, *secret)))
            return true;
    return false;
}

/* Base64 may start anywhere in a word, so each of its four alignments is tried. */
static bool holds_secret_in_base64(const struct echo_filter *filter, const char *word)
{
    char decoded[LONGEST_WORD + 1];
    for (size_t run; *word; word += MAX(run, 1)) {
        run = decode_base64(word, decoded);
        for (size_t skipped = 0; skipped < MIN(run, 4); skipped++) {
            decode_base64(word + skipped, decoded);
            if (holds_secret(filter, decoded, SHORTEST_GUESS))
                return true;
        }
    }
    return false;
}

static bool may_show(const struct echo_filter *filter, const char *text, size_t length)
{
    if (length > LONGEST_WORD)
        return !filter->secrets.count;
    char word[LONGEST_WORD + 1];
    text_copy(word, length + 1, text);
    /* A URL inside a URL is encoded twice or more. */
    for (size_t before = SIZE_MAX; strlen(word) < before; url_unescape(word)) {
        before = strlen(word);
        if (holds_secret(filter, word, 1) || holds_secret_in_base64(filter, word))
            return false;
    }
    return true;
}

void echo_filter_apply(const struct echo_filter *filter, const char *text, size_t most,
                       struct buffer *out)
{
    size_t start = out->size;
    buffer_append(out, "", 0);
    for (size_t length; out->size - start < most && *(text += strspn(text, SPACES));
         text += length) {
        length = strcspn(text, SPACES);
        size_t room = most - (out->size - start);
        buffer_printf(out, "%s%.*s", out->size > start ? " " : "", (int)MIN(length, room),
                      may_show(filter, text, length) ? text : "***");
    }
}
