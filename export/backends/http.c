#include "export/backends/http.h"

/* The successors of the calls that 7.29 has would not build there. */
#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/text.h"
#include "export/backends/echo.h"

#define MAX_KEPT_REPLY (64 * KIB)
#define MAX_REDIRECTS 5L
#define DEFAULT_TIMEOUT (30 * NS_PER_SECOND)
#define MAX_RETRY_AFTER_SECONDS 3600
/* CURLOPT_HEADEROPT and CURLHEADER_SEPARATE, which the headers of 7.29 lack. */
#define OPTION_HEADER_USE ((CURLoption)229)
#define HEADERS_NOT_FOR_PROXY 1L

struct http_client {
    CURL *curl;
    struct http_options options;
    char *last_url;
};

struct transfer {
    CURL *curl;
    const struct http_request *request;
    struct http_reply *reply;
    struct curl_slist *headers, *withheld_headers;
    uint64_t downloaded;
    int file_errno;
    char message[CURL_ERROR_SIZE];
};

struct http_client *http_open(const struct http_options *options)
{
    struct http_client *client = NEW(struct http_client);
    client->options = *options;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(client->curl = curl_easy_init()))
        out_of_memory();
    return client;
}

void http_close(struct http_client *client)
{
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    curl_global_cleanup();
    free(client->last_url);
    free(client);
}

void http_reply_free(struct http_reply *reply)
{
    buffer_free(&reply->headers);
    buffer_free(&reply->body);
}

static size_t keep(struct buffer *kept, const char *bytes, size_t size)
{
    buffer_append(kept, bytes, MIN(size, MAX_KEPT_REPLY - kept->size));
    return size;
}

static size_t on_header(char *line, size_t size, size_t count, void *context)
{
    struct http_reply *reply = ((struct transfer *)context)->reply;
    /* A proxy's or a redirect's headers came before these. */
    if (size * count > 5 && memcmp(line, "HTTP/", 5) == 0)
        reply->headers.size = 0;
    return keep(&reply->headers, line, size * count);
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    size *= count;
    if (!request->download_limit || status / 100 != 2)
        return keep(&transfer->reply->body, bytes, size);
    transfer->downloaded += size;
    transfer->reply->too_large = transfer->downloaded > request->download_limit;
    if (transfer->reply->too_large)
        return 0;
    if (write_all(request->download_fd, bytes, size))
        return size;
    transfer->file_errno = errno;
    return 0;
}

static size_t on_read(char *out, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    ssize_t got = transfer->request->read(transfer->request->source, out, size * count);
    if (got >= 0)
        return (size_t)got;
    transfer->file_errno = errno;
    return CURL_READFUNC_ABORT;
}

ssize_t http_read_file(void *source, char *out, size_t most)
{
    return TEMP_FAILURE_RETRY(read(*(int *)source, out, most));
}

static void add_header(struct curl_slist **list, const char *line)
{
    if (!(*list = curl_slist_append(*list, line)))
        out_of_memory();
}

static void add_header_unless_given(struct curl_slist **list, const char *line)
{
    for (const struct curl_slist *given = *list; given; given = given->next)
        if (strncasecmp(given->data, line, strcspn(line, ":") + 1) == 0)
            return;
    add_header(list, line);
}

static struct curl_slist *list_headers(const struct http_options *options,
                                       const struct http_request *request)
{
    struct curl_slist *list = NULL;
    /* One without a value is not sent. It is the list's head, which on_trace cannot take off. */
    add_header(&list, "X-None:");
    for (size_t i = 0; !request->anonymous && i < options->header_count; i++)
        add_header(&list, options->headers[i]);
    for (size_t i = 0; i < COUNT_OF(request->headers); i++)
        if (request->headers[i])
            add_header_unless_given(&list, request->headers[i]);
    /* Waiting for 100 Continue costs a second with servers that never send it. */
    add_header_unless_given(&list, "Expect:");
    return list;
}

static void restore_headers(struct transfer *transfer)
{
    if (transfer->withheld_headers)
        transfer->headers->next = transfer->withheld_headers;
    transfer->withheld_headers = NULL;
}

static int on_trace(CURL *curl, curl_infotype type, char *text, size_t size, void *context)
{
    (void)curl;
    static const char notice[] = "Establish HTTP proxy tunnel";
    struct transfer *transfer = context;
    if (type == CURLINFO_HEADER_OUT) {
        restore_headers(transfer);
    } else if (type == CURLINFO_TEXT && transfer->headers->next &&
               memmem(text, size, notice, strlen(notice))) {
        transfer->withheld_headers = transfer->headers->next;
        transfer->headers->next = NULL;
    }
    return 0;
}

/* Before 7.42.1 libcurl also sends our headers to a proxy, in the clear, in CONNECT
 * (CVE-2015-3153). From 7.37 an option stops that. Older versions, RHEL 6's and 7's among them,
 * trace a notice just before they build that request (Curl_proxyCONNECT in lib/http_proxy.c) and
 * trace the request once it is sent; in between, the headers are taken off the list. */
static void set_headers(struct transfer *transfer)
{
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    if (curl_easy_setopt(curl, OPTION_HEADER_USE, HEADERS_NOT_FOR_PROXY) == CURLE_OK)
        return;
    curl_easy_setopt(curl, CURLOPT_DEBUGFUNCTION, on_trace);
    curl_easy_setopt(curl, CURLOPT_DEBUGDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_VERBOSE, 1L);
}

static void set_connection(CURL *curl, const struct http_options *options, bool anonymous)
{
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_PROXY, options->proxy);
#if LIBCURL_VERSION_NUM < 0x072700
    /* With NSS, 7.29 offers TLS 1.1 and 1.2 only when asked for TLS by name. From 7.39 on, asking
     * would only lower the least version that the host's policy sets. */
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1);
#endif
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, options->skip_verification ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, options->skip_verification ? 0L : 2L);
    if (options->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (anonymous)
        return;
    curl_easy_setopt(curl, CURLOPT_SSLCERT, options->cert_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, options->key_file);
    if (options->user_and_password)
        curl_easy_setopt(curl, CURLOPT_USERPWD, options->user_and_password);
}

static void set_limits(CURL *curl, int64_t timeout, const struct http_request *request)
{
    long ms = (long)((timeout ? timeout : DEFAULT_TIMEOUT) / NS_PER_MS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, ms);
    if (request->read || request->download_limit) {
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (ms + 999) / 1000);
    } else {
        curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, ms);
    }
    curl_easy_setopt(curl, CURLOPT_MAX_SEND_SPEED_LARGE, (curl_off_t)request->bytes_per_second);
    curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)request->download_limit);
}

static void set_method(CURL *curl, const struct http_request *request)
{
    if (strcmp(request->method, "GET") == 0) {
        curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, (long)request->anonymous);
        curl_easy_setopt(curl, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
    } else if (strcmp(request->method, "HEAD") == 0) {
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    } else {
        curl_easy_setopt(curl, CURLOPT_POST, 1L);
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
        if (!request->read)
            curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body ? request->body : "");
    }
}

static const char *remedy_for(CURLcode code)
{
    /* Not a switch: newer versions give the first two one value. */
    static const struct {
        CURLcode code;
        const char *remedy;
    } remedies[] = {
        {CURLE_SSL_CACERT, "check the host name, or name the server's CA with ca-file="},
        {CURLE_PEER_FAILED_VERIFICATION, "use a host name that the certificate lists"},
        {CURLE_SSL_CACERT_BADFILE, "give ca-file= a file of PEM certificates"},
        {CURLE_SSL_CERTPROBLEM, "give cert-file= and key-file= a PEM pair with no passphrase"},
        {CURLE_COULDNT_RESOLVE_PROXY, "check proxy= and the *_proxy variables"},
        {CURLE_OPERATION_TIMEDOUT, "check the server, or raise timeout="},
    };
    for (size_t i = 0; i < COUNT_OF(remedies); i++)
        if (remedies[i].code == code)
            return remedies[i].remedy;
    return "check the URL and that the server is up";
}

static bool explain(const struct http_client *client, struct transfer *transfer, CURLcode code,
                    struct error *error)
{
    transfer->reply->too_large |= code == CURLE_FILESIZE_EXCEEDED;
    if (transfer->reply->too_large)
        return FAIL(error, "the file is larger than the limit of %" PRIu64 " bytes",
                    transfer->request->download_limit);
    if (transfer->file_errno)
        return FAIL(error, "%s; check the state directory's disk", strerror(transfer->file_errno));
    /* Some messages quote the URL, or what the server sent. */
    bool is_usable = transfer->message[0] && !strchr(transfer->message, '@');
    AUTO_BUFFER struct buffer message = {0};
    http_quote(client, transfer->message, sizeof transfer->message, &message);
    return FAIL(error, "%s; %s", is_usable ? message.data : curl_easy_strerror(code),
                remedy_for(code));
}

bool http_perform(struct http_client *client, const struct http_request *request,
                  struct http_reply *reply, struct error *error)
{
    CURL *curl = client->curl;
    struct transfer transfer = {.curl = curl, .request = request, .reply = reply};
    transfer.headers = list_headers(&client->options, request);
    free(client->last_url);
    client->last_url = copy_string(request->url);
    buffer_append(&reply->headers, "", 0);
    buffer_append(&reply->body, "", 0);
    set_connection(curl, &client->options, request->anonymous);
    set_limits(curl, client->options.timeout, request);
    set_method(curl, request);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    set_headers(&transfer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer.message);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_read);
    curl_easy_setopt(curl, CURLOPT_READDATA, &transfer);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    /* Forgets our locals, and keeps the connection for the next request. */
    curl_easy_reset(curl);
    restore_headers(&transfer);
    curl_slist_free_all(transfer.headers);
    return code == CURLE_OK || explain(client, &transfer, code, error);
}

bool http_find_header(const char *lines, const char *name, char *out, size_t size)
{
    size_t length = strlen(name);
    for (const char *at = lines; *at; at += strcspn(at, "\n"), at += *at != '\0') {
        if (strncasecmp(at, name, length) == 0 && at[length] == ':') {
            at += length + 1;
            at += strspn(at, " \t");
            text_copy(out, MIN(size, strcspn(at, "\r\n") + 1), at);
            return true;
        }
    }
    return false;
}

int64_t http_retry_after(const struct http_reply *reply)
{
    char value[64];
    if (!http_find_header(reply->headers.data, "Retry-After", value, sizeof value))
        return 0;
    char *end;
    int64_t seconds = strtoll(text_trim(value), &end, 10);
    if (*end)
        seconds = curl_getdate(value, NULL) - time(NULL);
    return MIN(MAX(seconds, 0), MAX_RETRY_AFTER_SECONDS) * NS_PER_SECOND;
}

void http_quote(const struct http_client *client, const char *text, size_t most, struct buffer *out)
{
    static const char *const proxy_variables[] = {"http_proxy", "https_proxy", "HTTPS_PROXY",
                                                  "all_proxy", "ALL_PROXY"};
    struct echo_filter filter = {0};
    echo_filter_add_login(&filter, client->options.user_and_password);
    for (size_t i = 0; i < client->options.header_count; i++)
        echo_filter_add_header(&filter, client->options.headers[i]);
    echo_filter_add_url(&filter, client->last_url);
    echo_filter_add_url(&filter, client->options.proxy);
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        echo_filter_add_url(&filter, getenv(proxy_variables[i]));
    echo_filter_apply(&filter, text, most, out);
    echo_filter_free(&filter);
}
