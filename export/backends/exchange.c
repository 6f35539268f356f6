#include "export/backends/exchange.h"

#include <stdio.h>

#include "compat/text.h"
#include "export/backends/url.h"
#include "export/formats/pprof.h"

#define MAX_QUOTED_WORDS 300
#define SPACES " \t\r\n"

enum outcome sender_fail(struct sender *sender, enum outcome outcome, const char *status,
                         const char *words, const char *remedy)
{
    AUTO_BUFFER struct buffer quoted = {0};
    http_quote(sender->http, words, MAX_QUOTED_WORDS, &quoted);
    /* An HTML page adds nothing to its status. */
    if (quoted.size && words[strspn(words, SPACES)] != '<')
        error_set(&sender->error, "%s (%s); %s", status, quoted.data, remedy);
    else
        error_set(&sender->error, "%s; %s", status, remedy);
    return outcome;
}

enum outcome sender_fail_garbled(struct sender *sender)
{
    error_set(&sender->error, "the reply is not that of a %s server; check the URL and its port",
              sender->backend->kind->name);
    return OUTCOME_UNAVAILABLE;
}

/* A status that says nothing about the profile must not cost it: settings get mended. */
static const struct meaning {
    long first, last;
    enum outcome outcome;
    const char *remedy;
} meanings[] = {
    {400, 400, OUTCOME_REFUSED, "see the server's log and limits"},
    {401, 403, OUTCOME_UNAVAILABLE, "check the credentials and the tenant"},
    {404, 405, OUTCOME_UNAVAILABLE, "check the URL, and that the server takes this data"},
    {407, 407, OUTCOME_UNAVAILABLE, "check the proxy's credentials"},
    {409, 410, OUTCOME_REFUSED, "see the server's log"},
    {413, 413, OUTCOME_REFUSED, "raise the server's limit on the size of a request"},
    {422, 422, OUTCOME_REFUSED, "see the server's log and limits"},
    {429, 429, OUTCOME_THROTTLED, "if this lasts, raise the server's rate limit"},
    {500, 500, OUTCOME_DOUBTFUL, "see the server's log"},
    {300, 399, OUTCOME_UNAVAILABLE, "redirects are not followed, so give the final URL"},
    {0, 999, OUTCOME_UNAVAILABLE, "check the server"},
};

static bool has_markup(const char *body)
{
    static const char *const tags[] = {"<!doctype html", "<html",  "<head", "<body",   "<title",
                                       "<form",          "<input", "<meta", "<script", "<a href"};
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (strcasestr(body, tags[i]))
            return true;
    return false;
}

bool is_web_page(const struct http_reply *reply, bool is_for_head)
{
    /* Apache's mod_dav says "201 Created" with a page. */
    if (reply->status / 100 != 2 || reply->status == 201 || reply->status == 204)
        return false;
    const char *headers = reply->headers.data;
    char type[64] = "";
    char other[64];
    http_find_header(headers, "Content-Type", type, sizeof type);
    if (http_find_header(headers, "Refresh", other, sizeof other))
        return true;
    /* PHP and Flask call even a bare "OK" HTML, so the type decides only where the body cannot. */
    if (is_for_head || http_find_header(headers, "Content-Encoding", other, sizeof other))
        return strcasestr(type, "html");
    const char *start = reply->body.data + strspn(reply->body.data, SPACES "\xef\xbb\xbf");
    if (strcasestr(type, "html"))
        return *start == '<' || has_markup(start);
    return *start == '<' && has_markup(start);
}

/* What nginx, Go and Apache say. Pyroscope's refusals quote our labels, which may hold anything. */
static bool tells_of_missing_tls(const char *words)
{
    static const char *const phrases[] = {"was sent to HTTPS port",
                                          "HTTP request to an HTTPS server", "speaking plain HTTP",
                                          "SSL certificate was sent", "SSL certificate error"};
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strstr(words, phrases[i]) && !strstr(words, "__name__"))
            return true;
    return false;
}

enum outcome exchange(struct sender *sender, const struct http_request *request,
                      struct http_reply *reply)
{
    if (!http_perform(sender->http, request, reply, &sender->error) && reply->status < 300) {
        reply->status = 0;
        return OUTCOME_UNAVAILABLE;
    }
    if (is_web_page(reply, false))
        return sender_fail(sender, OUTCOME_UNAVAILABLE,
                           "the reply is a web page, such as a sign-in page, and no receipt", "",
                           "check the URL, the credentials and the proxy, or have the server "
                           "answer 201 or 204");
    if (reply->status / 100 == 2)
        return OUTCOME_TAKEN;
    sender->retry_after = http_retry_after(reply);
    const struct meaning *meaning = meanings;
    while (meaning + 1 < meanings + COUNT_OF(meanings) &&
           (reply->status < meaning->first || reply->status > meaning->last))
        meaning++;
    char status[32];
    snprintf(status, sizeof status, "HTTP %ld", reply->status);
    const char *words = reply->body.data;
    /* Waiting would not help this series, and would hold back those that the server has. */
    if (reply->status == 429 && strstr(words, "active series limit"))
        return sender_fail(sender, OUTCOME_REFUSED, status, words,
                           "raise the server's limit on series, or lower --max-series");
    if (reply->status == 400 && tells_of_missing_tls(words))
        return sender_fail(sender, OUTCOME_UNAVAILABLE, status, words,
                           "use https://, and the cert-file= that the server asks for");
    return sender_fail(sender, meaning->outcome, status, words, meaning->remedy);
}

enum outcome exchange_post(struct sender *sender, const char *path, const char *content_type,
                           const struct buffer *body, struct http_reply *reply)
{
    AUTO_FREE char *url = url_join(sender->backend->url, path);
    struct http_request request = {
        "POST", url, {content_type}, .body = body->data, .body_size = body->size};
    return exchange(sender, &request, reply);
}

struct http_request upload_request(const struct sender *sender, const char *method, const char *url,
                                   struct symbol_file *file)
{
    return (struct http_request){.method = method,
                                 .url = url,
                                 .headers = {"Content-Type: application/octet-stream"},
                                 .read = http_read_file,
                                 .source = &file->fd,
                                 .body_size = file->size,
                                 .bytes_per_second = sender->upload_rate};
}

void pack_series_labels(const struct slice *slice, struct buffer *out)
{
    for (size_t i = 0; i < slice->series.count; i++) {
        Series__Label label = SERIES__LABEL__INIT;
        label.name = (char *)slice->series.items[i].name;
        label.value = (char *)slice->series.items[i].value;
        Series__Label *only = &label;
        Series__Labels labels = SERIES__LABELS__INIT;
        PROTO_LIST(labels, labels, &only, 1);
        proto_append(out, &labels.base);
    }
}

size_t pack_series_profile(const struct slice *slice, struct buffer *out)
{
    AUTO_BUFFER struct buffer pprof = {0};
    size_t plain_size = pprof_encode(&slice->profile, &pprof);
    Series__RawProfile raw = SERIES__RAW_PROFILE__INIT;
    raw.pprof = proto_bytes(pprof.data, pprof.size);
    Series__Profiles profiles = SERIES__PROFILES__INIT;
    profiles.profile = &raw;
    proto_append(out, &profiles.base);
    return plain_size;
}

enum outcome read_upload_answer(struct sender *sender, const struct buffer *reply, bool *wanted)
{
    AUTO_MESSAGE Series__Answer *answer = proto_unpack(&series__answer__descriptor, reply);
    if (!answer)
        return sender_fail_garbled(sender);
    *wanted = answer->wanted;
    if (!*wanted && strstr(answer->reason, "in-progress"))
        return sender_fail(sender, OUTCOME_CLAIMED, "not wanted now", answer->reason, "wait");
    if (!*wanted && strstr(answer->reason, "disabled"))
        return sender_fail(sender, OUTCOME_REFUSED, "not wanted", answer->reason,
                           "turn uploads on in the server, or drop --upload-symbols");
    return OUTCOME_TAKEN;
}
