#include "export/backends/backend.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <zlib.h>

#include "compat/clock.h"
#include "compat/quantity.h"
#include "compat/quotes.h"
#include "compat/text.h"
#include "export/backends/pairs.h"
#include "export/backends/url.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define MAX_TIMEOUT_SECONDS 3600

static const struct backend_kind *const kinds[] = {&pyroscope_backend, &parca_backend,
                                                   &otlp_backend, &http_backend, &dir_backend};

#define FIELD(name) offsetof(struct backend, name)

static const struct setting {
    const char *key;
    size_t offset;
    enum value_form form;
    const struct backend_kind *only_for;
} settings[] = {
    {"name", FIELD(given_name), VALUE_WORD},
    {"tenant", FIELD(tenant), VALUE_WORD},
    {"header", FIELD(headers), VALUE_HEADER},
    {"header-file", FIELD(header_file), VALUE_SECRET_PATH},
    {"basic-auth-file", FIELD(basic_auth_file), VALUE_SECRET_PATH},
    {"bearer-token-file", FIELD(bearer_token_file), VALUE_SECRET_PATH},
    {"ca-file", FIELD(ca_file), VALUE_PATH},
    {"cert-file", FIELD(cert_file), VALUE_PATH},
    {"key-file", FIELD(key_file), VALUE_SECRET_PATH},
    {"insecure", FIELD(insecure), VALUE_WORD},
    {"proxy", FIELD(proxy), VALUE_URL},
    {"timeout", FIELD(timeout), VALUE_WORDS},
    {"method", FIELD(method), VALUE_WORD, &http_backend},
    {"symbols-url", FIELD(symbols_url), VALUE_URL, &http_backend},
    {"compression", FIELD(compression), VALUE_WORD, &otlp_backend},
};

char *backend_keep(struct backend *backend, const char *text)
{
    return secrets_copy(&backend->texts, text);
}

void backend_free(struct backend *backend)
{
    ARRAY_FREE(backend->headers);
    ARRAY_FREE(backend->resource_attributes);
    secrets_free(&backend->texts);
    free(backend->folder);
}

static const struct backend_kind *find_kind(const char *key, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (key_equals(key, length, kinds[i]->name))
            return kinds[i];
    return NULL;
}

static const struct setting *find_setting(const char *key, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (key_equals(key, length, settings[i].key))
            return &settings[i];
    return NULL;
}

static enum value_form find_form(const char *key, size_t length)
{
    const struct backend_kind *kind = find_kind(key, length);
    const struct setting *setting = find_setting(key, length);
    if (kind)
        return kind->is_local ? VALUE_PATH : VALUE_URL;
    return setting ? setting->form : VALUE_UNKNOWN;
}

bool backend_has_setting(const char *text)
{
    return find_setting(text, strcspn(text, "=" BLANKS));
}

bool is_surely_path(const char *text)
{
    return text[0] == '/' || text_after(text, "./") || text_after(text, "../") ||
           access(text, F_OK) == 0;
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

static bool refuse_setting(const struct backend_kind *kind, const struct pair *pair,
                           struct error *error)
{
    if (find_kind(pair->key, strlen(pair->key)))
        return FAIL(error, "%s= is a second backend; give each a line or a flag of its own",
                    pair->key);
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (setting_applies(&settings[i], kind))
            buffer_printf(&known, "%s%s", i ? ", " : "", settings[i].key);
    /* What ends in '=' is more likely base64 than a key. */
    bool is_key = pair->form || pair->value[strspn(pair->value, "=")];
    return FAIL(error, "%s has no setting '%s'; it takes %s", kind->name,
                is_key ? pair->key : "***", known.data);
}

static bool check_path(const struct pair *pair, struct error *error)
{
    bool is_path = pair->form == VALUE_PATH || pair->form == VALUE_SECRET_PATH;
    return !is_path || !path_needs_shell(pair->value) ||
           FAIL(error, "%s= starts with '%c', which only a shell expands; write the path in full",
                pair->key, pair->value[0]);
}

static bool apply_setting(struct backend *backend, const struct pair *pair, struct error *error)
{
    const struct setting *setting = find_setting(pair->key, strlen(pair->key));
    if (!setting || !setting_applies(setting, backend->kind))
        return refuse_setting(backend->kind, pair, error);
    if (!*pair->value)
        return FAIL(error, "%s has no value; write %s=VALUE, or leave it out", pair->key,
                    pair->key);
    if (setting->form == VALUE_HEADER)
        ARRAY_PUSH(backend->headers, pair->value);
    else
        *(const char **)((char *)backend + setting->offset) = pair->value;
    return check_path(pair, error);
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
    const char *const urls[] = {backend->url, backend->symbols_url, backend->proxy};
    for (size_t i = 0; i < COUNT_OF(urls); i++)
        if (urls[i] && !url_has_sound_port(urls[i]))
            return FAIL(error,
                        "a URL's port is not a number; write USER:PASSWORD@HOST:PORT, and in "
                        "a password %%2F for '/', %%3F for '?' and %%23 for '#'");
    ARRAY_EACH (header, backend->headers)
        if (!header_is_valid(*header))
            return FAIL(error, "a header will not do; write it as \"Name: value\", on one line");
    if (backend_timeout(backend) < 0)
        return FAIL(error, "timeout= will not do; give a duration such as 500ms, 30s or 2m");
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

/* The URL without its user, password and query. Queues in the spool are named after this text, so
 * it must never change. */
static const char *identify_url(struct backend *backend)
{
    const char *url = backend->url;
    const char *host = url_after_scheme(url);
    const char *at_sign = strrchr(host, '@');
    const char *shown = at_sign ? at_sign : host;
    size_t length = strcspn(shown, "?");
    return secrets_format(&backend->texts, "%.*s%s%.*s%s", (int)(host - url), url,
                          at_sign ? "***" : "", (int)length, shown, shown[length] ? "?***" : "");
}

/* The default name follows the destination, so that a run with other settings that shares the
 * state directory cannot take these profiles elsewhere. A new password keeps the name. */
static bool choose_name(struct backend *backend, struct error *error)
{
    const char *place = secrets_format(
        &backend->texts, "%s %s %s", backend->kind->name, backend->tenant ? backend->tenant : "",
        backend->kind->is_local ? backend->url : identify_url(backend));
    backend->destination = (uint32_t)crc32(0, (const Bytef *)place, (uInt)strlen(place));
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

static bool has_more(const char *rest)
{
    return rest[strspn(rest, BLANKS ",;")];
}

static bool parse_line(char *rest, struct backend *backend, struct error *error)
{
    if (strpbrk(rest, "\r\n"))
        return FAIL(error, "the value has a line break; write it on one line");
    backend->kind = find_kind(rest, strcspn(rest, "=" BLANKS));
    if (!backend->kind)
        return FAIL(error, "the kind of backend is unknown; write KIND=URL, where KIND is "
                           "pyroscope, parca, otlp, http or dir");
    struct pair pair;
    if (!pair_cut(&rest, find_form, &pair, error) || !check_path(&pair, error))
        return false;
    backend->url = backend_keep(backend, pair.value);
    while (has_more(rest))
        if (!pair_cut(&rest, find_form, &pair, error) || !apply_setting(backend, &pair, error))
            return false;
    if (backend->kind->configure && !backend->kind->configure(backend, error))
        return false;
    if (backend->kind->is_local)
        backend->url = backend->folder = copy_string(backend->url);
    return (backend->kind->is_local || check_connection(backend, error)) &&
           choose_name(backend, error);
}

bool backend_parse(const char *text, struct backend *backend, struct error *error)
{
    *backend = (struct backend){0};
    bool is_sound =
        parse_line(text_trim(unquote(text_trim(backend_keep(backend, text)))), backend, error);
    secrets_wipe_stack();
    return is_sound;
}

static void redact_value(const struct pair *pair, struct buffer *out)
{
    const char *value = pair->value;
    if (pair->form == VALUE_HEADER)
        buffer_printf(out, "\"%.*s ***\"",
                      header_is_valid(value) ? (int)strcspn(value, ":") + 1 : 0, value);
    else if (pair->form == VALUE_URL || strstr(value, "://"))
        url_redact(value, out);
    else if (pair->form == VALUE_SECRET_PATH && !is_surely_path(value))
        buffer_printf(out, "***");
    else
        buffer_printf(out, strpbrk(value, BLANKS ",;") ? "\"%s\"" : "%s", value);
}

void backend_redact(const char *text, struct buffer *out)
{
    AUTO_SECRETS struct secrets copy = {0};
    char *rest = unquote(text_trim(secrets_copy(&copy, text)));
    buffer_append(out, "", 0);
    for (const char *gap = ""; has_more(rest); gap = " ") {
        struct pair pair;
        struct error ignored;
        if (!pair_cut(&rest, find_form, &pair, &ignored) || !pair.form) {
            buffer_printf(out, "%s***", gap);
            return;
        }
        buffer_printf(out, "%s%s%s", gap, pair.key, *pair.value ? "=" : "");
        redact_value(&pair, out);
    }
}

bool backend_takes_symbols(const struct backend *backend)
{
    return backend->kind->send_symbols && (backend->kind != &http_backend || backend->symbols_url);
}
