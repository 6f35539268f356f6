#include "export/backends/backend.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <zlib.h>

#include "compat/clock.h"
#include "compat/quantity.h"
#include "compat/text.h"
#include "export/backends/url.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define BLANKS " \t"
#define MAX_TIMEOUT_SECONDS 3600

static const struct backend_kind *const kinds[] = {&pyroscope_backend, &parca_backend,
                                                   &otlp_backend, &http_backend, &dir_backend};

static const struct setting {
    const char *key;
    size_t offset;
    const struct backend_kind *only_for;
} settings[] = {
    {"name", offsetof(struct backend, given_name)},
    {"tenant", offsetof(struct backend, tenant)},
    {"header", offsetof(struct backend, headers)},
    {"header-file", offsetof(struct backend, header_file)},
    {"basic-auth-file", offsetof(struct backend, basic_auth_file)},
    {"bearer-token-file", offsetof(struct backend, bearer_token_file)},
    {"ca-file", offsetof(struct backend, ca_file)},
    {"cert-file", offsetof(struct backend, cert_file)},
    {"key-file", offsetof(struct backend, key_file)},
    {"insecure", offsetof(struct backend, insecure)},
    {"proxy", offsetof(struct backend, proxy)},
    {"timeout", offsetof(struct backend, timeout)},
    {"method", offsetof(struct backend, method), &http_backend},
    {"symbols-url", offsetof(struct backend, symbols_url), &http_backend},
    {"compression", offsetof(struct backend, compression), &otlp_backend},
};

const char *backend_keep(struct backend *backend, const char *text)
{
    return string_table_get(&backend->texts, string_table_add(&backend->texts, text));
}

void backend_free(struct backend *backend)
{
    ARRAY_FREE(backend->headers);
    ARRAY_FREE(backend->resource_attributes);
    string_table_free(&backend->texts);
}

static size_t key_length(const char *text)
{
    return strspn(text, LETTERS "-_");
}

static bool starts_pair(const char *text)
{
    return isblank((unsigned char)*text) && (text += strspn(text, BLANKS), key_length(text)) &&
           text[key_length(text)] == '=';
}

/* Cuts the next KEY[=VALUE] off `*rest`. A value is in quotes, or runs up to the next KEY=. */
static bool next_pair(char **rest, char **key, char **value)
{
    char *at = *key = *rest + strspn(*rest, BLANKS);
    if (!*at)
        return false;
    char *key_end = at += key_length(at);
    at += *at == '=';
    char *closing = *at == '"' || *at == '\'' ? strchr(at + 1, *at) : NULL;
    char *end = closing ? closing : at;
    while (!closing && *end && !starts_pair(end))
        end++;
    *rest = *end ? end + 1 : end;
    *end = '\0';
    if (*key_end == '=') {
        *key_end = '\0';
        *value = text_trim(closing ? at + 1 : at);
    } else {
        *value = NULL;
        *key = text_trim(*key);
    }
    return true;
}

static const struct setting *find_setting(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (strcasecmp(key, settings[i].key) == 0)
            return &settings[i];
    return NULL;
}

bool header_is_valid(const char *line)
{
    size_t name_length = strspn(line, LETTERS DIGITS "!#$%&'*+-.^_`|~");
    return name_length && line[name_length] == ':' && !strpbrk(line, "\r\n");
}

static bool setting_applies(const struct setting *setting, const struct backend_kind *kind)
{
    return setting == settings ||
           (!kind->is_local && (!setting->only_for || setting->only_for == kind));
}

static bool apply_setting(struct backend *backend, const char *key, const char *value,
                          struct error *error)
{
    if (!value)
        return FAIL(error, "there is stray text after a quote; write each setting as KEY=VALUE");
    const struct setting *setting = find_setting(key);
    if (!setting || !setting_applies(setting, backend->kind)) {
        AUTO_BUFFER struct buffer known = {0};
        for (size_t i = 0; i < COUNT_OF(settings); i++)
            if (setting_applies(&settings[i], backend->kind))
                buffer_printf(&known, "%s%s", i ? ", " : "", settings[i].key);
        return FAIL(error, "%s has no setting '%s'; it takes %s", backend->kind->name, key,
                    known.data);
    }
    if (!*value)
        return FAIL(error, "%s= is empty; give it a value, or leave it out", key);
    value = backend_keep(backend, value);
    if (setting->offset == offsetof(struct backend, headers))
        ARRAY_PUSH(backend->headers, value);
    else
        *(const char **)((char *)backend + setting->offset) = value;
    return true;
}

int64_t backend_timeout(const struct backend *backend)
{
    if (!backend->timeout)
        return 0;
    struct quantity read;
    bool is_sound = quantity_parse(QUANTITY_DURATION, backend->timeout, &read) &&
                    read.amount >= NS_PER_MS && read.amount <= MAX_TIMEOUT_SECONDS * NS_PER_SECOND;
    return is_sound ? (int64_t)read.amount : -1;
}

static bool check_connection(struct backend *backend, struct error *error)
{
    if (!is_http_url(backend->url) || (backend->symbols_url && !is_http_url(backend->symbols_url)))
        return FAIL(error, "the URL will not do; give http://HOST or https://HOST, with no spaces");
    ARRAY_EACH (header, backend->headers)
        if (!header_is_valid(*header))
            return FAIL(error, "a header will not do; write it as \"Name: value\", on one line");
    if (backend_timeout(backend) < 0)
        return FAIL(error, "timeout=%s will not do; give a duration such as 500ms, 30s or 2m",
                    backend->timeout);
    if (backend->insecure && strcasecmp(backend->insecure, "no") == 0)
        backend->insecure = NULL;
    if (backend->insecure && strcasecmp(backend->insecure, "yes") != 0)
        return FAIL(error, "insecure=%s is neither yes nor no; write one", backend->insecure);
    if (backend->basic_auth_file && backend->bearer_token_file)
        return FAIL(error, "basic-auth-file and bearer-token-file are both set; keep one");
    if (backend->key_file && !backend->cert_file)
        return FAIL(error, "key-file is set without cert-file; give both");
    return true;
}

/* The default name follows the destination, so that a run with other settings that shares the
 * state directory cannot take these profiles elsewhere. A new password keeps the name. */
static bool choose_name(struct backend *backend, struct error *error)
{
    AUTO_BUFFER struct buffer place = {0};
    buffer_printf(&place, "%s %s ", backend->kind->name, backend->tenant ? backend->tenant : "");
    if (backend->kind->is_local)
        buffer_printf(&place, "%s", backend->url);
    else
        url_redact(backend->url, &place);
    backend->destination = (uint32_t)crc32(0, (Bytef *)place.data, (uInt)place.size);
    const char *given = backend->given_name;
    if (!given) {
        snprintf(backend->name, sizeof backend->name, "%s-%08" PRIx32, backend->kind->name,
                 backend->destination);
        return true;
    }
    text_copy(backend->name, sizeof backend->name, given);
    return strspn(backend->name, LETTERS DIGITS "-_") == strlen(given) ||
           FAIL(error, "name=%s will not do; use up to %d letters, digits, '-' and '_'", given,
                BACKEND_NAME_SIZE - 1);
}

bool backend_parse(const char *text, struct backend *backend, struct error *error)
{
    *backend = (struct backend){0};
    if (strpbrk(text, "\r\n"))
        return FAIL(error, "the value has a line break; write it on one line");
    AUTO_FREE char *copy = copy_string(text);
    char *rest = copy;
    char *key = "";
    char *value = NULL;
    next_pair(&rest, &key, &value);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcasecmp(key, kinds[i]->name) == 0)
            backend->kind = kinds[i];
    if (!backend->kind)
        return FAIL(error, "the kind of backend is unknown; write KIND=URL, where KIND is "
                           "pyroscope, parca, otlp, http or dir");
    backend->url = backend_keep(backend, value ? value : "");
    while (next_pair(&rest, &key, &value))
        if (!apply_setting(backend, key, value, error))
            return false;
    return (!backend->kind->configure || backend->kind->configure(backend, error)) &&
           (backend->kind->is_local || check_connection(backend, error)) &&
           choose_name(backend, error);
}

void backend_redact(const char *text, struct buffer *out)
{
    AUTO_FREE char *copy = copy_string(text);
    char *key;
    char *value;
    buffer_append(out, "", 0);
    for (char *rest = copy, *gap = ""; next_pair(&rest, &key, &value); gap = " ") {
        buffer_printf(out, "%s", gap);
        if (!value) {
            url_redact(*gap ? "***" : key, out);
        } else if (strcasecmp(key, "header") == 0) {
            int name_length = header_is_valid(value) ? (int)strcspn(value, ":") + 1 : 0;
            buffer_printf(out, "%s=\"%.*s ***\"", key, name_length, value);
        } else {
            buffer_printf(out, "%s=", key);
            url_redact(*gap && !find_setting(key) ? "***" : value, out);
        }
    }
}

bool backend_takes_symbols(const struct backend *backend)
{
    return backend->kind->send_symbols && (backend->kind != &http_backend || backend->symbols_url);
}
