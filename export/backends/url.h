/* URLs as text. */
#pragma once

#include "compat/buffer.h"

bool is_http_url(const char *url);
/* What follows "SCHEME://", or the whole URL if it has no scheme. */
const char *url_after_scheme(const char *url);
/* False also where an unescaped '/', '?' or '#' makes a password pass for the port. */
bool url_has_sound_port(const char *url);
/* The length without the query and the slashes before that. */
int url_base_length(const char *url);
/* BASE/PATH, with the base's query kept at the end. The caller frees it. */
char *url_join(const char *base, const char *path);
/* Appends the URL with its user, password and query hidden. */
void url_redact(const char *url, struct buffer *out);
void url_escape(const char *text, struct buffer *out);
/* In place. */
void url_unescape(char *text);
