#include "export/backends/url.h"

#include <ctype.h>
#include <curl/curl.h>
#include <string.h>
#include <strings.h>

#include "compat/memory.h"
#include "compat/text.h"

bool is_http_url(const char *url)
{
    size_t scheme = !strncasecmp(url, "http://", 7) ? 7 : !strncasecmp(url, "https://", 8) ? 8 : 0;
    return scheme && url[scheme] && url[scheme] != '/' && !strpbrk(url, " \t\r\n");
}

const char *url_after_scheme(const char *url)
{
    const char *end = url;
    while (isalnum((unsigned char)*end))
        end++;
    return text_after(end, "://") ? end + 3 : url;
}

bool url_has_sound_port(const char *url)
{
    const char *host = url_after_scheme(url);
    const char *end = host + strcspn(host, "/?#");
    for (const char *at = host; at < end; at++)
        if (strchr("@]}", *at)) /* the ends of a login, an IPv6 address and a {label:KEY} */
            host = at + 1;
    const char *colon = memchr(host, ':', (size_t)(end - host));
    return !colon || colon + 1 + strspn(colon + 1, "0123456789") == end;
}

int url_base_length(const char *url)
{
    size_t length = strcspn(url, "?");
    while (length && url[length - 1] == '/')
        length--;
    return (int)length;
}

char *url_join(const char *base, const char *path)
{
    return format_string("%.*s/%s%s", url_base_length(base), base, path, strchrnul(base, '?'));
}

void url_redact(const char *url, struct buffer *out)
{
    const char *host = url_after_scheme(url);
    buffer_append(out, url, (size_t)(host - url));
    const char *query = host + strcspn(host, "?#");
    /* The last one, since people leave '@', '/' and '?' in a password unescaped. */
    const char *at_sign = strrchr(host, '@');
    if (at_sign) {
        buffer_printf(out, "***");
        /* What follows it may be the host, or the rest of the query. */
        if (at_sign > query)
            return;
        host = at_sign;
    }
    buffer_printf(out, "%.*s%s", (int)(query - host), host, *query ? "?***" : "");
}

void url_escape(const char *text, struct buffer *out)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    if (!escaped)
        out_of_memory();
    buffer_printf(out, "%s", escaped);
    curl_free(escaped);
}

/* Not libcurl's, which would leave a copy of a secret in freed memory. */
void url_unescape(char *text)
{
    char *out = text;
    for (; *text; text++) {
        bool is_escape =
            *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
        *out++ = (char)(is_escape ? strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : *text);
        text += is_escape ? 2 : 0;
    }
    *out = '\0';
}
