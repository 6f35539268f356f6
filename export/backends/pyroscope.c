/* Grafana Pyroscope, through unary calls of the Connect protocol. */
#include "export/backends/exchange.h"
#include "export/backends/url.h"
#include "export/proto/pyroscope.pb-c.h"

#define PUSH "push.v1.PusherService/Push"
#define SYMBOL_SERVICE "debuginfo.v1alpha1.DebuginfoService/"

enum {
    /* The server's defaults. It answers 429 to a profile past the burst size, however often. */
    MOST_SAMPLES = 16000,
    BURST_SIZE = 2 * MIB,
    EXECUTABLE_WITHOUT_TEXT = 2,
};

static enum outcome post(struct sender *sender, const char *path, const struct buffer *body,
                         struct http_reply *reply)
{
    enum outcome outcome =
        exchange_post(sender, path, "Content-Type: application/proto", body, reply);
    /* Pyroscope never answers with this type, even if the body is empty. */
    char type[64];
    if (outcome == OUTCOME_TAKEN &&
        http_find_header(reply->headers.data, "Content-Type", type, sizeof type) &&
        strstr(type, "html"))
        return sender_fail_garbled(sender);
    return outcome;
}

static enum outcome call(struct sender *sender, const char *path, const ProtobufCMessage *message,
                         struct http_reply *reply)
{
    AUTO_BUFFER struct buffer body = {0};
    proto_append(&body, message);
    return post(sender, path, &body, reply);
}

static enum outcome send_slice(struct sender *sender, const struct payload *payload)
{
    AUTO_BUFFER struct buffer series = {0};
    pack_series_labels(payload->slice, &series);
    size_t plain_size = pack_series_profile(payload->slice, &series);
    Pyroscope__Push push = PYROSCOPE__PUSH__INIT;
    push.series = proto_bytes(series.data, series.size);
    AUTO_REPLY struct http_reply reply = {0};
    enum outcome outcome = call(sender, PUSH, &push.base, &reply);
    if (outcome == OUTCOME_REFUSED && strstr(reply.body.data, "outside of ingestion window")) {
        error_set(&sender->error, "its time is outside the server's ingestion window; raise "
                                  "Pyroscope's -validation.reject-older-than, or set the clock");
        return OUTCOME_EXPIRED;
    }
    return outcome == OUTCOME_THROTTLED && plain_size > BURST_SIZE ? OUTCOME_REFUSED : outcome;
}

static enum outcome offer(struct sender *sender, const struct symbol_file *file, bool *wanted)
{
    Pyroscope__File about = PYROSCOPE__FILE__INIT;
    about.build_id = about.name = (char *)file->build_id;
    about.type = EXECUTABLE_WITHOUT_TEXT;
    Pyroscope__Offer message = PYROSCOPE__OFFER__INIT;
    message.file = &about;
    AUTO_REPLY struct http_reply reply = {0};
    enum outcome outcome =
        call(sender, SYMBOL_SERVICE "ShouldInitiateUpload", &message.base, &reply);
    return outcome == OUTCOME_TAKEN ? read_upload_answer(sender, &reply.body, wanted) : outcome;
}

static enum outcome upload(struct sender *sender, struct symbol_file *file)
{
    AUTO_FREE char *path = format_string(SYMBOL_SERVICE "Upload/%s", file->build_id);
    AUTO_FREE char *url = url_join(sender->backend->url, path);
    struct http_request request = upload_request(sender, "POST", url, file);
    AUTO_REPLY struct http_reply reply = {0};
    return exchange(sender, &request, &reply);
}

static enum outcome send_symbols(struct sender *sender, struct symbol_file *file)
{
    bool wanted = false;
    enum outcome outcome = offer(sender, file, &wanted);
    if (!wanted || (outcome = upload(sender, file)) != OUTCOME_TAKEN)
        return outcome;
    Pyroscope__Finished finished = PYROSCOPE__FINISHED__INIT;
    finished.build_id = (char *)file->build_id;
    AUTO_REPLY struct http_reply reply = {0};
    return call(sender, SYMBOL_SERVICE "UploadFinished", &finished.base, &reply);
}

/* The server says this only once it has accepted the credentials and the tenant. */
static enum outcome check(struct sender *sender)
{
    AUTO_REPLY struct http_reply reply = {0};
    enum outcome outcome = post(sender, PUSH, &(struct buffer){.data = ""}, &reply);
    return outcome == OUTCOME_REFUSED && strstr(reply.body.data, "no profiles received")
               ? OUTCOME_TAKEN
               : outcome;
}

const struct backend_kind pyroscope_backend = {
    .name = "pyroscope",
    .limits = {MOST_SAMPLES, BURST_SIZE * 3 / 4, SERIES_BY_SERVICE, PYROSCOPE_MOST_FRAMES},
    .send = send_slice,
    .check = check,
    .send_symbols = send_symbols,
};
