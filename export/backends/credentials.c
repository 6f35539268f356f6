#include "export/backends/credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "compat/file.h"
#include "compat/text.h"

#define MAX_SECRET_SIZE (4 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Returns the file's text without a byte order mark or white space at its ends, or NULL. */
static char *read_secret(const char *path, struct buffer *content, struct error *error)
{
    if (!read_file(AT_FDCWD, path, MAX_SECRET_SIZE, content)) {
        int cause = errno;
        error_set(error, "cannot read %s: %s; check the backend's settings",
                  is_surely_path(path) ? path : "a file that a *-file= setting names",
                  strerror(cause));
        return NULL;
    }
    if (strlen(content->data) != content->size) {
        error_set(error, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
        return NULL;
    }
    size_t mark = text_after(content->data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    return text_trim(content->data + mark);
}

static char *read_one_line(const char *path, const char *what, struct buffer *content,
                           struct error *error)
{
    char *line = read_secret(path, content, error);
    if (!line || (*line && !strpbrk(line, "\r\n")))
        return line;
    error_set(error, "%s is not one line; put only %s in it", path, what);
    return NULL;
}

static bool load_basic_auth(const char *path, struct credentials *out, struct error *error)
{
    const char *line = read_one_line(path, "USER:PASSWORD", &out->basic_auth, error);
    out->options.user_and_password = line;
    return line &&
           (strchr(line, ':') || FAIL(error, "%s has no colon; put USER:PASSWORD in it", path));
}

static bool load_bearer_token(const char *path, struct credentials *out, struct error *error)
{
    AUTO_BUFFER struct buffer content = {0};
    const char *token = read_one_line(path, "the token", &content, error);
    /* As it is copied from a request's header. */
    if (token && strncasecmp(token, "Bearer ", 7) == 0)
        token += 7;
    if (token)
        ARRAY_PUSH(out->headers, format_string("Authorization: Bearer %s", token));
    return token;
}

static bool load_headers(const char *path, struct credentials *out, struct error *error)
{
    AUTO_BUFFER struct buffer content = {0};
    char *rest = read_secret(path, &content, error);
    if (!rest)
        return false;
    while (rest) {
        const char *line = text_trim(strsep(&rest, "\n"));
        if (!*line || *line == '#')
            continue;
        if (!header_is_valid(line))
            return FAIL(error, "%s has a line that is no header; write \"Name: value\"", path);
        ARRAY_PUSH(out->headers, copy_string(line));
    }
    return true;
}

/* libcurl 7.29 takes only paths, and opens them after we have given up root. */
static bool copy_pem(const char *path, struct credentials *out, const char **copy_path,
                     struct error *error)
{
    if (!path)
        return true;
    AUTO_BUFFER struct buffer content = {0};
    const char *text = read_secret(path, &content, error);
    if (!text)
        return false;
    struct pem_copy *copy = &out->copies[out->copy_count++];
    copy->fd = open_anonymous_file();
    if (copy->fd < 0 || !write_all(copy->fd, text, strlen(text)) || !write_all(copy->fd, "\n", 1) ||
        fchmod(copy->fd, 0444) != 0)
        return FAIL(error, "cannot copy %s: %s; make room in /tmp", path, strerror(errno));
    snprintf(copy->path, sizeof copy->path, "/proc/self/fd/%d", copy->fd);
    *copy_path = copy->path;
    return true;
}

bool credentials_load(const struct backend *backend, struct credentials *out, struct error *error)
{
    *out = (struct credentials){0};
    struct http_options *options = &out->options;
    options->proxy = backend->proxy && strcmp(backend->proxy, "none") == 0 ? "" : backend->proxy;
    options->skip_verification = backend->insecure;
    options->timeout = backend_timeout(backend);
    for (size_t i = 0; i < backend->headers.count; i++)
        ARRAY_PUSH(out->headers, copy_string(backend->headers.items[i]));
    if (backend->tenant)
        ARRAY_PUSH(out->headers, format_string("X-Scope-OrgID: %s", backend->tenant));
    bool loaded =
        (!backend->basic_auth_file || load_basic_auth(backend->basic_auth_file, out, error)) &&
        (!backend->bearer_token_file ||
         load_bearer_token(backend->bearer_token_file, out, error)) &&
        (!backend->header_file || load_headers(backend->header_file, out, error)) &&
        copy_pem(backend->ca_file, out, &options->ca_file, error) &&
        copy_pem(backend->cert_file, out, &options->cert_file, error) &&
        copy_pem(backend->key_file, out, &options->key_file, error);
    options->headers = out->headers.items;
    options->header_count = out->headers.count;
    return loaded;
}

void credentials_free(struct credentials *credentials)
{
    ARRAY_EACH (header, credentials->headers)
        free(*header);
    ARRAY_FREE(credentials->headers);
    buffer_free(&credentials->basic_auth);
    while (credentials->copy_count)
        close_fd(&credentials->copies[--credentials->copy_count].fd);
}
