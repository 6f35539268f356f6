/* Servers and proxies repeat requests in their error messages, and we log those. */
#pragma once

#include "compat/array.h"
#include "compat/buffer.h"

/* The parts of a request that must not be repeated. A zeroed filter is empty. */
struct echo_filter {
    ARRAY(char *) secrets;
};

void echo_filter_free(struct echo_filter *filter);
/* Any of these takes NULL. */
void echo_filter_add_login(struct echo_filter *filter, const char *user_and_password);
void echo_filter_add_header(struct echo_filter *filter, const char *line);
/* Its user, its password and its query. */
void echo_filter_add_url(struct echo_filter *filter, const char *url);

/* Appends the text's words on one line, until about `most` bytes are written. A word becomes "***"
 * if it holds a secret or a telling part of one: as it is, escaped, percent-encoded or in base64.
 */
void echo_filter_apply(const struct echo_filter *filter, const char *text, size_t most,
                       struct buffer *out);
