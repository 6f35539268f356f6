/* What the HTTP backends share: one request, and what its status means. */
#pragma once

#include "export/backends/backend.h"
#include "export/formats/protobuf.h"
#include "export/proto/series.pb-c.h"

/* Whether a 2xx reply is a page for a browser. A sign-in page in front of a server answers so, and
 * has stored nothing. */
bool is_web_page(const struct http_reply *reply, bool is_for_head);
/* Judges the reply by its HTTP status. A web page is no success. */
enum outcome exchange(struct sender *sender, const struct http_request *request,
                      struct http_reply *reply);
/* POSTs a body to a path under the backend's URL. */
enum outcome exchange_post(struct sender *sender, const char *path, const char *content_type,
                           const struct buffer *body, struct http_reply *reply);
/* A request that streams the file at the upload rate. */
struct http_request upload_request(const struct sender *sender, const char *method, const char *url,
                                   struct symbol_file *file);

/* Sets the sender's error from a server's words, and returns the outcome. */
enum outcome sender_fail(struct sender *sender, enum outcome outcome, const char *status,
                         const char *words, const char *remedy);
/* For a 2xx reply that is not the message that it should be. */
enum outcome sender_fail_garbled(struct sender *sender);

/* Appends a slice's series labels, packed as a Labels message. */
void pack_series_labels(const struct slice *slice, struct buffer *out);
/* Appends its profile, packed as a Profiles message. Returns the uncompressed size. */
size_t pack_series_profile(const struct slice *slice, struct buffer *out);
/* Reads a server's Answer: OUTCOME_TAKEN with *wanted set, or why we cannot go on. */
enum outcome read_upload_answer(struct sender *sender, const struct buffer *reply, bool *wanted);
