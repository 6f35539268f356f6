/* A place that profiles are sent to, and what each kind of place must provide. */
#pragma once

#include "compat/secrets.h"
#include "export/backends/http.h"
#include "export/backends/slicer.h"
#include "export/store.h"

/* Settings that were not given are NULL. */
struct backend {
    const struct backend_kind *kind;
    uint32_t destination;         /* a checksum of where it sends, without the secrets */
    char name[BACKEND_NAME_SIZE]; /* of its queue in the spool, and in metrics */
    bool disabled;

    const char *url; /* for `dir`, a path */
    const char *given_name, *tenant, *proxy, *timeout, *insecure;
    const char *basic_auth_file, *bearer_token_file, *header_file;
    const char *ca_file, *cert_file, *key_file;
    const char *method, *symbols_url, *compression;
    ARRAY(const char *) headers;
    ARRAY(struct series_label) resource_attributes;

    /* Holds all of the above strings. In any worker but this backend's shipper they read as "". */
    struct secrets texts;
    char *folder; /* but `url` points here for `dir`: a path is no secret */
};

enum outcome {
    OUTCOME_TAKEN,
    OUTCOME_CLAIMED,     /* another host is sending the same symbols; ask again later */
    OUTCOME_THROTTLED,   /* the server asks us to slow down */
    OUTCOME_UNAVAILABLE, /* the fault is in the server, the path to it or our settings */
    OUTCOME_DOUBTFUL,    /* the fault may be in the server or in what we sent */
    OUTCOME_REFUSED,     /* for good */
    OUTCOME_EXPIRED,     /* refused for its age, which the profile's other pieces share */
};

/* A backend in use. After any outcome but OUTCOME_TAKEN, `error` says why. */
struct sender {
    const struct backend *backend;
    struct http_client *http;
    int64_t upload_rate;
    int64_t retry_after;
    struct error error;
};

/* What one request carries. */
struct payload {
    const struct entry *entry;
    const struct buffer *pprof; /* the whole profile, as stored */
    const struct slice *slice;  /* for kinds with limits */
};

struct symbol_file {
    const char *build_id;
    int fd;
    uint64_t size;
};

struct backend_kind {
    const char *name;
    bool is_local;
    struct slice_limits limits; /* zero to be given whole profiles */
    /* Optional: checks the settings and fills in defaults. */
    bool (*configure)(struct backend *backend, struct error *error);
    enum outcome (*send)(struct sender *sender, const struct payload *payload);
    /* Finds out, storing nothing, whether a profile would be taken. OUTCOME_DOUBTFUL if there is no
     * telling. */
    enum outcome (*check)(struct sender *sender);
    /* Optional. Asks first; OUTCOME_TAKEN also if the server has them already. */
    enum outcome (*send_symbols)(struct sender *sender, struct symbol_file *file);
};

extern const struct backend_kind dir_backend, http_backend, otlp_backend, parca_backend,
    pyroscope_backend;

/* Reads "KIND=URL [SETTING=VALUE]...". Free the backend even on failure. */
bool backend_parse(const char *text, struct backend *backend, struct error *error);
void backend_free(struct backend *backend);
/* Appends such a text without its secrets, whether or not it is valid. */
void backend_redact(const char *text, struct buffer *out);
/* Whether the text starts with the key of a backend's setting, as a whole word. */
bool backend_has_setting(const char *text);
/* Whether the name of a file of credentials may be shown: it may be the secret itself, by mistake.
 */
bool is_surely_path(const char *text);
bool backend_takes_symbols(const struct backend *backend);

/* A copy that lives as long as the backend. */
char *backend_keep(struct backend *backend, const char *text);
/* Whether the line is "Name: value" and cannot pass for two headers. */
bool header_is_valid(const char *line);
/* The timeout in nanoseconds, 0 if none is set, or -1 if it makes no sense. */
int64_t backend_timeout(const struct backend *backend);
