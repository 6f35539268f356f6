/* OTLP profiles over HTTP, with the exporter's OTEL_* variables as defaults. */
#include <fcntl.h>
#include <strings.h>

#include "compat/file.h"
#include "compat/quotes.h"
#include "compat/text.h"
#include "export/backends/exchange.h"
#include "export/backends/url.h"
#include "export/formats/gzip.h"
#include "export/formats/otlp_encode.h"
#include "export/proto/otlp.pb-c.h"

#define ROUTE "v1development/profiles"
#define DEFAULT_ENDPOINT "http://localhost:4318"

static const char *variable(const char *prefix, const char *name)
{
    AUTO_FREE char *whole_name = format_string("%s%s", prefix, name);
    const char *value = getenv(whole_name);
    return value && *value ? value : NULL;
}

static const char *exporter_variable(const char *name)
{
    const char *value = variable("OTEL_EXPORTER_OTLP_PROFILES_", name);
    return value ? value : variable("OTEL_EXPORTER_OTLP_", name);
}

static void default_to(struct backend *backend, const char **setting, const char *name)
{
    const char *value = exporter_variable(name);
    if (!*setting && value)
        *setting = backend_keep(backend, value);
}

static void add_header(struct backend *backend, const char *name, const char *value)
{
    const char *line = secrets_format(&backend->texts, "%s: %s", name, value);
    ARRAY_EACH (given, backend->headers)
        if (strncasecmp(*given, line, strlen(name) + 1) == 0)
            return;
    ARRAY_PUSH(backend->headers, line);
}

static void add_attribute(struct backend *backend, const char *name, const char *value)
{
    struct series_label attribute = {name, value};
    ARRAY_PUSH(backend->resource_attributes, attribute);
}

/* Reads "key=value,key=value", whose values are percent-encoded. */
static bool read_pairs(struct backend *backend, const char *list,
                       void (*add)(struct backend *, const char *, const char *))
{
    for (char *rest = unquote(backend_keep(backend, list ? list : "")); rest;) {
        char *value = text_trim(strsep(&rest, ","));
        if (!*value)
            continue;
        char *key = text_trim(strsep(&value, "="));
        if (!value || !*key)
            return false;
        url_unescape(value = unquote(text_trim(value)));
        text_make_utf8(key);
        text_make_utf8(value);
        add(backend, key, value);
    }
    return true;
}

static bool choose_url(struct backend *backend, struct error *error)
{
    const char *url = backend->url;
    if (!*url) {
        const char *protocol = exporter_variable("PROTOCOL");
        if (protocol && strcasecmp(protocol, "http/protobuf") != 0)
            return FAIL(error,
                        "OTEL_EXPORTER_OTLP_PROTOCOL is %s, but only http/protobuf is spoken; "
                        "write otlp=URL with the receiver's HTTP port, usually 4318",
                        protocol);
        if ((url = variable("OTEL_EXPORTER_OTLP_PROFILES_", "ENDPOINT"))) {
            backend->url = backend_keep(backend, url);
            return true;
        }
        url = exporter_variable("ENDPOINT");
    }
    url = url ? url : DEFAULT_ENDPOINT;
    backend->url = strstr(url, "/" ROUTE)
                       ? backend_keep(backend, url)
                       : secrets_format(&backend->texts, "%.*s/" ROUTE "%s", url_base_length(url),
                                        url, strchrnul(url, '?'));
    return true;
}

/* Elastic tells hosts apart by it. RHEL 6 has only D-Bus's. */
static void add_host_id(struct backend *backend)
{
    static const char *const paths[] = {"/etc/machine-id", "/var/lib/dbus/machine-id"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        AUTO_BUFFER struct buffer id = {0};
        if (read_file(AT_FDCWD, paths[i], KIB, &id) && strspn(id.data, "0123456789abcdef") == 32)
            add_attribute(backend, "host.id", secrets_format(&backend->texts, "%.32s", id.data));
    }
}

static bool configure(struct backend *backend, struct error *error)
{
    const char *disabled = variable("OTEL_", "SDK_DISABLED");
    backend->disabled = disabled && strcasecmp(disabled, "true") == 0;
    default_to(backend, &backend->ca_file, "CERTIFICATE");
    default_to(backend, &backend->cert_file, "CLIENT_CERTIFICATE");
    default_to(backend, &backend->key_file, "CLIENT_KEY");
    default_to(backend, &backend->compression, "COMPRESSION");
    if (!backend->compression)
        backend->compression = "gzip";
    if (strcasecmp(backend->compression, "gzip") != 0 &&
        strcasecmp(backend->compression, "none") != 0)
        return FAIL(error, "the compression '%s' is unknown; use gzip or none",
                    backend->compression);
    const char *timeout = exporter_variable("TIMEOUT");
    if (!backend->timeout && timeout && strcmp(timeout, "0") != 0) {
        AUTO_FREE char *with_unit = format_string("%sms", timeout);
        backend->timeout = backend_keep(backend, with_unit);
    }
    if (!read_pairs(backend, exporter_variable("HEADERS"), add_header))
        return FAIL(error, "OTEL_EXPORTER_OTLP_HEADERS will not do; write key=value,key=value");
    if (!read_pairs(backend, variable("OTEL_", "RESOURCE_ATTRIBUTES"), add_attribute))
        return FAIL(error, "OTEL_RESOURCE_ATTRIBUTES will not do; write key=value,key=value");
    add_host_id(backend);
    return choose_url(backend, error);
}

static enum outcome judge_success(struct sender *sender, const struct http_reply *reply)
{
    AUTO_MESSAGE Otlp__Response *response = proto_unpack(&otlp__response__descriptor, &reply->body);
    if (!response)
        return reply->body.data[0] == '{' ? OUTCOME_TAKEN : sender_fail_garbled(sender);
    const Otlp__PartialSuccess *partial = response->partial_success;
    if (!partial || !partial->rejected_profiles)
        return OUTCOME_TAKEN;
    return sender_fail(sender, OUTCOME_REFUSED, "part of it was rejected", partial->words,
                       "see the receiver's log");
}

/* The protocol puts a failure's words in a message. It would have a 500 dropped, but Pyroscope
 * answers so to faults that pass. */
static enum outcome judge_refusal(struct sender *sender, const struct http_reply *reply,
                                  enum outcome outcome)
{
    AUTO_MESSAGE Otlp__Status *status = proto_unpack(&otlp__status__descriptor, &reply->body);
    AUTO_FREE char *title = format_string("HTTP %ld", reply->status);
    return sender_fail(sender, outcome, title, status ? status->words : reply->body.data,
                       "see the receiver's log; a Collector must be 0.148 or later");
}

static enum outcome post(struct sender *sender, const struct buffer *plain)
{
    const struct backend *backend = sender->backend;
    AUTO_BUFFER struct buffer packed = {0};
    struct http_request request = {"POST", backend->url, {"Content-Type: application/x-protobuf"}};
    const struct buffer *body = plain;
    if (strcasecmp(backend->compression, "gzip") == 0) {
        struct gzip_writer gzip;
        gzip_begin(&gzip, &packed);
        gzip_write(&gzip, plain->data, plain->size);
        gzip_end(&gzip);
        request.headers[1] = "Content-Encoding: gzip";
        body = &packed;
    }
    request.body = body->data;
    request.body_size = body->size;
    AUTO_REPLY struct http_reply reply = {0};
    enum outcome outcome = exchange(sender, &request, &reply);
    if ((outcome == OUTCOME_REFUSED || outcome == OUTCOME_DOUBTFUL) && reply.status != 429)
        return judge_refusal(sender, &reply, outcome);
    return outcome == OUTCOME_TAKEN ? judge_success(sender, &reply) : outcome;
}

static enum outcome send_slice(struct sender *sender, const struct payload *payload)
{
    const struct backend *backend = sender->backend;
    AUTO_BUFFER struct buffer plain = {0};
    otlp_encode(&payload->slice->profile, backend->resource_attributes.items,
                backend->resource_attributes.count, &plain);
    return post(sender, &plain);
}

/* The protocol has a receiver accept an empty request. Pyroscope objects, but only once it has
 * accepted the credentials and the tenant. */
static enum outcome check(struct sender *sender)
{
    enum outcome outcome = post(sender, &(struct buffer){.data = ""});
    return outcome == OUTCOME_REFUSED && strstr(sender->error.text, "missing profile metadata")
               ? OUTCOME_TAKEN
               : outcome;
}

const struct backend_kind otlp_backend = {
    .name = "otlp",
    /* A Collector takes more, but may pass them on to Pyroscope. */
    .limits = {16000, MIB, SERIES_BY_RESOURCE, PYROSCOPE_MOST_FRAMES},
    .configure = configure,
    .send = send_slice,
    .check = check,
};
