#include "export/backends/url.h"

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

char *url_join(const char *base, const char *path)
{
    size_t query = strcspn(base, "?");
    size_t length = query;
    while (length && base[length - 1] == '/')
        length--;
    return format_string("%.*s/%s%s", (int)length, base, path, base + query);
}

void url_redact(const char *url, struct buffer *out)
{
    const char *scheme_end = strstr(url, "://");
    const char *host = scheme_end ? scheme_end + 3 : url;
    buffer_append(out, url, (size_t)(host - url));
    /* The last one, since people leave '@', '/' and '?' in a password unescaped. */
    const char *at_sign = strrchr(host, '@');
    if (at_sign) {
        buffer_printf(out, "***");
        host = at_sign;
    }
    size_t shown = strcspn(host, "?");
    buffer_printf(out, "%.*s%s", (int)shown, host, host[shown] ? "?***" : "");
}

void url_escape(const char *text, struct buffer *out)
{
    char *escaped = curl_easy_escape(NULL, text, 0);
    if (!escaped)
        out_of_memory();
    buffer_printf(out, "%s", escaped);
    curl_free(escaped);
}

void url_unescape(char *text)
{
    char *plain = curl_easy_unescape(NULL, text, 0, NULL);
    if (!plain)
        out_of_memory();
    text_copy(text, strlen(text) + 1, plain);
    curl_free(plain);
}
