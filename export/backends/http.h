/* HTTP/1.1 through libcurl. Only for short-lived workers: it blocks, and starts TLS libraries. */
#pragma once

#include "compat/array.h"
#include "compat/buffer.h"
#include "compat/error.h"

/* All is borrowed, and any part may be zero. */
struct http_options {
    const char *ca_file, *cert_file, *key_file;
    const char *proxy; /* NULL: as the *_proxy variables say; "": none */
    bool skip_verification;
    const char *user_and_password;
    char *const *headers; /* "Name: value"; they replace a request's of the same name */
    size_t header_count;
    int64_t timeout; /* for a whole request; for a streamed one, the longest silence */
};

/* Fills `out` with the next bytes of a body. Returns how many, or -1. */
typedef ssize_t http_reader(void *source, char *out, size_t most);

struct http_request {
    const char *method; /* GET, HEAD, POST or PUT */
    const char *url;
    const char *headers[4];
    /* Leaves out the client's credentials, headers and certificate. Only such a request follows
     * redirects, and only if it is a GET. */
    bool anonymous;

    /* The body is `body_size` bytes: at `body`, or streamed from `read`. */
    const void *body;
    http_reader *read;
    void *source;
    uint64_t body_size;
    int64_t bytes_per_second; /* 0 for no limit */

    /* If not 0, a 2xx reply is streamed to `download_fd`, and fails past this many bytes. */
    uint64_t download_limit;
    int download_fd;
};

struct http_reply {
    long status;
    struct buffer headers, body; /* each cut off at 64 KiB */
    bool too_large;              /* the download limit was the cause of the failure */
};

#define AUTO_REPLY __attribute__((cleanup(http_reply_free)))

struct http_client;

struct http_client *http_open(const struct http_options *options);
void http_close(struct http_client *client);

/* True if a whole reply came, whatever its status. The reply starts zeroed. */
bool http_perform(struct http_client *client, const struct http_request *request,
                  struct http_reply *reply, struct error *error);
void http_reply_free(struct http_reply *reply);

/* An http_reader whose source points to a descriptor. */
http_reader http_read_file;

/* Copies the value of the first "name: value" line that has this name, in any case. */
bool http_find_header(const char *lines, const char *name, char *out, size_t size);
/* How long the reply's Retry-After asks us to wait, or 0. */
int64_t http_retry_after(const struct http_reply *reply);
/* Appends about `most` bytes of what a server said to the last request, on one line and without any
 * of that request's credentials or query. */
void http_quote(const struct http_client *client, const char *text, size_t most,
                struct buffer *out);
