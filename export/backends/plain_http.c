/* Any web server: the gzip pprof is the body of a POST or a PUT. */
#include <inttypes.h>
#include <strings.h>

#include "compat/clock.h"
#include "compat/text.h"
#include "export/backends/exchange.h"
#include "export/backends/url.h"
#include "export/formats/pprof.h"

static void expand_label(const struct payload *payload, const char *key, struct buffer *out)
{
    struct profile profile = {0};
    struct error ignored;
    uint32_t value = 0;
    if (payload->pprof &&
        pprof_decode(payload->pprof->data, payload->pprof->size, &profile, &ignored) &&
        profile.label_sets.count)
        value = profile_label_text(&profile, 0, key);
    url_escape(value ? profile_text(&profile, value) : "unknown", out);
    profile_free(&profile);
}

static bool expand_field(const struct payload *payload, const char *field, struct buffer *out)
{
    const struct entry *entry = payload->entry;
    char name[ENTRY_NAME_SIZE];
    entry_plain_name(entry, name);
    const char *label = strcmp(field, "host") == 0 ? LABEL_HOST : text_after(field, "label:");
    if (label)
        expand_label(payload, label, out);
    else if (strcmp(field, "name") == 0)
        buffer_printf(out, "%s", name);
    else if (strcmp(field, "date") == 0)
        buffer_printf(out, "%.4s-%.2s-%.2s", name, name + 4, name + 6);
    else if (strcmp(field, "start") == 0)
        buffer_printf(out, "%" PRId64, entry->time_ns / NS_PER_SECOND);
    else if (strcmp(field, "end") == 0)
        buffer_printf(out, "%" PRId64, (entry->time_ns + entry->duration_ns) / NS_PER_SECOND);
    else
        return false;
    return true;
}

static void expand(const char *template, const struct payload *payload, struct buffer *url)
{
    AUTO_FREE char *copy = copy_string(template);
    for (char *rest = copy; rest;) {
        buffer_printf(url, "%s", strsep(&rest, "{"));
        if (rest)
            expand_field(payload, strsep(&rest, "}"), url);
    }
}

static bool has_only_known_fields(struct backend *backend)
{
    AUTO_BUFFER struct buffer values = {0};
    for (char *rest = backend_keep(backend, backend->url); strsep(&rest, "{") && rest;) {
        const char *field = strsep(&rest, "}");
        if (!rest || !expand_field(&(struct payload){.entry = &(struct entry){0}}, field, &values))
            return false;
    }
    return true;
}

/* The last folder of the URL that is the same for all profiles, or NULL. */
static const char *fixed_folder(struct backend *backend)
{
    char *url = backend_keep(backend, backend->url);
    url[strcspn(url, "{?")] = '\0';
    char *slash = strrchr(url, '/');
    if (!slash || slash == url || slash[-1] == '/')
        return NULL;
    *slash = '\0';
    return url;
}

static bool configure(struct backend *backend, struct error *error)
{
    bool is_put = backend->method && strcasecmp(backend->method, "PUT") == 0;
    if (backend->method && !is_put && strcasecmp(backend->method, "POST") != 0)
        return FAIL(error, "method=%s is not a choice; use POST or PUT", backend->method);
    backend->method = is_put ? "PUT" : "POST";
    if (!has_only_known_fields(backend))
        return FAIL(error, "the URL has an unknown {field}; use {name}, {host}, {date}, {start}, "
                           "{end} or {label:KEY}");
    if (is_put && !strstr(backend->url, "{name}") && !strstr(backend->url, "{start}") &&
        !strstr(backend->url, "{end}"))
        return FAIL(error, "each PUT would overwrite the last; put {name} in the URL");
    if (is_put && !backend->symbols_url)
        backend->symbols_url = fixed_folder(backend);
    return true;
}

static enum outcome send_profile(struct sender *sender, const struct payload *payload)
{
    AUTO_BUFFER struct buffer url = {0};
    expand(sender->backend->url, payload, &url);
    AUTO_BUFFER struct buffer key = {0};
    expand("Idempotency-Key: \"{name}\"", payload, &key);
    struct http_request request = {.method = sender->backend->method,
                                   .url = url.data,
                                   .headers = {"Content-Type: application/octet-stream", key.data},
                                   .body = payload->pprof->data,
                                   .body_size = payload->pprof->size};
    AUTO_REPLY struct http_reply reply = {0};
    return exchange(sender, &request, &reply);
}

static enum outcome send_symbols(struct sender *sender, struct symbol_file *file)
{
    AUTO_FREE char *path = format_string("buildid/%s/debuginfo", file->build_id);
    AUTO_FREE char *url = url_join(sender->backend->symbols_url, path);
    AUTO_REPLY struct http_reply probe = {0};
    enum outcome outcome = exchange(sender, &(struct http_request){"HEAD", url}, &probe);
    /* A server that lets us write but not read cannot say whether it has the file. And a
     * refusal of HEAD has no words, which may be that only a client certificate is missing. */
    if (!is_web_page(&probe, true) && outcome != OUTCOME_REFUSED && probe.status != 404 &&
        probe.status != 403 && probe.status != 405 && probe.status != 501)
        return outcome;
    struct http_request request = upload_request(sender, "PUT", url, file);
    AUTO_REPLY struct http_reply reply = {0};
    return exchange(sender, &request, &reply);
}

/* A place for uploads need not answer HEAD, or have the file. */
static enum outcome check(struct sender *sender)
{
    AUTO_BUFFER struct buffer url = {0};
    expand(sender->backend->url, &(struct payload){.entry = &(struct entry){0}}, &url);
    AUTO_REPLY struct http_reply reply = {0};
    enum outcome outcome = exchange(sender, &(struct http_request){"HEAD", url.data}, &reply);
    if (is_web_page(&reply, true))
        return sender_fail(sender, OUTCOME_DOUBTFUL,
                           "the server answers with a web page, which may be a sign-in page", "",
                           "to be sure, send a profile with oldflame record -d 1s");
    bool is_put = strcmp(sender->backend->method, "PUT") == 0;
    if (reply.status == 405 || reply.status == 501 || (reply.status == 404 && is_put))
        return OUTCOME_TAKEN;
    return reply.status == 400 || reply.status == 403 || reply.status == 404
               ? sender_fail(sender, OUTCOME_DOUBTFUL, "the server answers, but refuses HEAD", "",
                             "to be sure, send a profile with oldflame record -d 1s")
               : outcome;
}

const struct backend_kind http_backend = {
    .name = "http",
    .configure = configure,
    .send = send_profile,
    .check = check,
    .send_symbols = send_symbols,
};
