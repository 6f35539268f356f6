#include "agent/shipping/settings.h"

#include "compat/clock.h"
#include "export/backends/backend.h"

#define DAY (86400 * NS_PER_SECOND)
#define TIB ((int64_t)MIB * (int64_t)MIB)
#define FOR_SHIPPING (FOR_CAPTURES | FOR_FLUSH)
#define FIELD(name) offsetof(struct shipping_settings, name)

static bool is_new(const struct shipping_settings *settings, const char *name, struct error *error)
{
    bool taken = false;
    for (size_t i = 0; !taken && i < settings->backend_count; i++) {
        struct backend other;
        taken = backend_parse(settings->backends[i], &other, error) && !strcmp(other.name, name);
        backend_free(&other);
    }
    return !taken ||
           FAIL(error, "%s is given twice; remove one, or give each a name= of its own", name);
}

static bool parse_backend(const struct option_row *row, const char *text, void *field,
                          struct error *error)
{
    (void)row;
    struct shipping_settings *settings = field;
    if (settings->backend_count == MAX_BACKENDS)
        return FAIL(error, "given too often; the limit is %d", MAX_BACKENDS);
    struct backend backend;
    bool valid = backend_parse(text, &backend, error) && is_new(settings, backend.name, error);
    if (valid && !backend.disabled)
        settings->backends[settings->backend_count++] = text;
    backend_free(&backend);
    return valid;
}

static const struct option_row rows[] = {
    {"backend", .value_name = "KIND=URL", .commands = FOR_SHIPPING, .repeats = OPTION_LIST,
     .parse = parse_backend, .redact = backend_redact,
     .help = "send profiles to pyroscope, parca, otlp, http or dir; settings such as tenant=T, "
             "ca-file=F or basic-auth-file=F follow the URL after a space"},
    {"spool-size", .value_name = "SIZE", .fallback = "256M", .commands = FOR_CAPTURES,
     .parse = parse_disk_size, .offset = FIELD(spool.size), .least = KIB, .most = TIB,
     .help = "drop the oldest unsent profiles past this size"},
    {"spool-age", .value_name = "AGE", .fallback = "7d", .commands = FOR_CAPTURES,
     .parse = parse_age, .offset = FIELD(spool.age), .least = NS_PER_SECOND, .most = 3650 * DAY,
     .help = "drop unsent profiles past this age"},
    {"history-size", .value_name = "SIZE", .fallback = "512M", .commands = FOR_SHIPPING,
     .parse = parse_disk_size, .offset = FIELD(history.size), .least = KIB, .most = TIB,
     .help = "the most that the local history, or the refused profiles, may take"},
    {"history-age", .value_name = "AGE", .fallback = "7d", .commands = FOR_SHIPPING,
     .parse = parse_age, .offset = FIELD(history.age), .least = NS_PER_SECOND, .most = 3650 * DAY,
     .help = "how long the local history and refused profiles are kept"},
    {"upload-size", .value_name = "SIZE", .fallback = "256M", .commands = FOR_CAPTURES,
     .parse = parse_size, .offset = FIELD(upload_size), .least = KIB, .most = TIB,
     .help = "the largest symbol file to upload"},
    {"upload-rate", .value_name = "SIZE", .fallback = "10M", .commands = FOR_SHIPPING,
     .parse = parse_size, .offset = FIELD(upload_rate), .least = KIB, .most = TIB,
     .help = "bytes a second at which symbols are uploaded to each server"},
};

const struct option_group shipping_options = {"Backends and storage", rows, COUNT_OF(rows)};
