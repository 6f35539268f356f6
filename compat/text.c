#include "compat/text.h"

#include <ctype.h>
#include <string.h>

/* The length of the character at `at`, or 0 if RFC 3629 forbids it. Cron sets no locale and
 * RHEL 6 has no C.UTF-8, so mbrtowc cannot do this. */
static size_t character_length(const uint8_t *at)
{
    if (at[0] < 0x80)
        return 1;
    if (at[0] < 0xc2 || at[0] > 0xf4)
        return 0;
    uint8_t least = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    uint8_t most = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    if (at[1] < least || at[1] > most)
        return 0;
    size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    for (size_t i = 2; i < length; i++)
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

static size_t valid_length(const char *text)
{
    size_t total = 0;
    size_t length;
    while (text[total] && (length = character_length((const uint8_t *)text + total)))
        total += length;
    return total;
}

void text_make_utf8(char *text)
{
    while (*(text += valid_length(text)))
        *text = '?';
}

bool text_is_utf8(const char *text)
{
    return text[valid_length(text)] == '\0';
}

size_t text_control_at(const char *text, uint32_t *character)
{
    const uint8_t *at = (const uint8_t *)text;
    if (at[0] < ' ' || at[0] == 0x7f) {
        *character = at[0];
        return 1;
    }
    if (at[0] == 0xc2 && at[1] < 0xa0) {
        *character = at[1];
        return 2;
    }
    if (at[0] != 0xe2)
        return 0;
    *character = 0x2000 | (at[1] & 0x3fU) << 6 | (at[2] & 0x3fU);
    return (*character >= 0x2028 && *character <= 0x202e) ||
                   (*character >= 0x2066 && *character <= 0x2069)
               ? 3
               : 0;
}

void text_make_printable(char *text)
{
    text_make_utf8(text);
    uint32_t character;
    for (; *text; text++)
        memset(text, '?', text_control_at(text, &character));
}

void text_copy(char *out, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);
    memcpy(out, text, length);
    out[length] = '\0';
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

const char *path_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_needs_shell(const char *path)
{
    return path[0] == '$' || (path[0] == '~' && (path[1] == '/' || !path[1]));
}

void text_hex(char *out, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (const uint8_t *byte = bytes; size; size--, byte++) {
        *out++ = digits[*byte >> 4];
        *out++ = digits[*byte & 15];
    }
    *out = '\0';
}

char *text_put_utf8(char *out, uint32_t character)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *out++ = (char)(leads[more] | character >> 6 * more);
    while (more-- > 0)
        *out++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return out;
}
