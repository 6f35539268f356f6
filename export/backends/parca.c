/* Parca, through gRPC-web, which is gRPC over HTTP/1.1. */
#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "compat/cursor.h"
#include "export/backends/exchange.h"
#include "export/backends/url.h"
#include "export/proto/parca.pb-c.h"

#define CONTENT_TYPE "Content-Type: application/grpc-web+proto"
#define WRITE_RAW "parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw"
#define SYMBOL_SERVICE "parca.debuginfo.v1alpha1.DebuginfoService/"

enum {
    TRAILER_FLAG = 0x80,
    CHUNK_SIZE = 256 * KIB,
    GNU_BUILD_ID = 1,
    BY_SIGNED_URL = 2,
};

enum grpc_status {
    GRPC_OK = 0,
    GRPC_UNKNOWN = 2,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_ALREADY_EXISTS = 6,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_INTERNAL = 13,
    GRPC_UNAUTHENTICATED = 16,
};

static void append_frame(struct buffer *out, const ProtobufCMessage *message)
{
    uint32_t size = htonl((uint32_t)protobuf_c_message_get_packed_size(message));
    buffer_append(out, "", 1);
    buffer_append(out, &size, sizeof size);
    proto_append(out, message);
}

static enum outcome judge_status(struct sender *sender, long status, const char *words)
{
    char title[40];
    snprintf(title, sizeof title, "gRPC status %ld", status);
    switch (status) {
    case GRPC_OK:
        return OUTCOME_TAKEN;
    case GRPC_UNKNOWN:
    case GRPC_INTERNAL:
        return sender_fail(sender, OUTCOME_DOUBTFUL, title, words, "see the server's log");
    case GRPC_FAILED_PRECONDITION:
        return sender_fail(sender, OUTCOME_CLAIMED, title, words, "see the server's log");
    case GRPC_RESOURCE_EXHAUSTED:
        /* A proxy's rate limit has this status too. */
        if (!strstr(words, "larger than max"))
            return sender_fail(sender, OUTCOME_THROTTLED, title, words, "raise the rate limit");
        /* fall through */
    case GRPC_INVALID_ARGUMENT:
    case GRPC_ALREADY_EXISTS:
        return sender_fail(sender, OUTCOME_REFUSED, title, words, "see the server's limits");
    case GRPC_PERMISSION_DENIED:
    case GRPC_UNAUTHENTICATED:
        return sender_fail(sender, OUTCOME_UNAVAILABLE, title, words, "check the credentials");
    default:
        return sender_fail(sender, OUTCOME_UNAVAILABLE, title, words, "check the server");
    }
}

/* Failures come as HTTP 200, with the status in the headers or in the body's last frame. */
static enum outcome read_reply(struct sender *sender, struct http_reply *reply,
                               struct buffer *message)
{
    struct cursor body = cursor_over(reply->body.data, reply->body.size);
    while (body.left && !body.failed) {
        bool is_trailer = cursor_u8(&body) & TRAILER_FLAG;
        uint32_t size = ntohl(cursor_u32(&body));
        const void *content = cursor_take(&body, size);
        if (content && (is_trailer || message))
            buffer_append(is_trailer ? &reply->headers : message, content, size);
    }
    char status[16];
    char words[512] = "";
    if (!http_find_header(reply->headers.data, "grpc-status", status, sizeof status))
        return sender_fail_garbled(sender);
    http_find_header(reply->headers.data, "grpc-message", words, sizeof words);
    url_unescape(words);
    char *end;
    long number = strtol(status, &end, 10);
    return end == status ? sender_fail_garbled(sender) : judge_status(sender, number, words);
}

/* `answer` may be NULL. */
static enum outcome call(struct sender *sender, const char *path, const ProtobufCMessage *message,
                         struct buffer *answer)
{
    AUTO_BUFFER struct buffer body = {0};
    append_frame(&body, message);
    AUTO_REPLY struct http_reply reply = {0};
    enum outcome outcome = exchange_post(sender, path, CONTENT_TYPE, &body, &reply);
    return outcome == OUTCOME_TAKEN ? read_reply(sender, &reply, answer) : outcome;
}

static ProtobufCBinaryData pack_series(const struct slice *slice)
{
    AUTO_BUFFER struct buffer labels = {0};
    pack_series_labels(slice, &labels);
    Parca__SeriesLabels start = PARCA__SERIES_LABELS__INIT;
    start.labels = proto_bytes(labels.data, labels.size);
    struct buffer series = {0};
    proto_append(&series, &start.base);
    pack_series_profile(slice, &series);
    return proto_bytes(reallocate(series.data, series.size, 1), series.size);
}

/* Parca keeps no labels of samples, so each combination goes as a series. */
static enum outcome send_slice(struct sender *sender, const struct payload *payload)
{
    ARRAY(ProtobufCBinaryData) all_series = {0};
    struct slicer *slicer = slicer_create(
        &payload->slice->profile, (struct slice_limits){SIZE_MAX, SIZE_MAX, SERIES_BY_LABELS});
    for (const struct slice *slice; (slice = slicer_next(slicer));)
        ARRAY_PUSH(all_series, pack_series(slice));
    slicer_destroy(slicer);
    Parca__WriteRaw message = PARCA__WRITE_RAW__INIT;
    PROTO_LIST(message, series, all_series.items, all_series.count);
    message.normalized = true;
    enum outcome outcome = call(sender, WRITE_RAW, &message.base, NULL);
    ARRAY_EACH (series, all_series)
        free(series->data);
    ARRAY_FREE(all_series);
    return outcome == OUTCOME_CLAIMED ? OUTCOME_REFUSED : outcome;
}

/* A client stream as one request body: the opening frame, then a frame for each chunk. */
struct chunk_stream {
    int fd;
    uint64_t left;
    struct buffer frame;
    size_t frame_offset;
    char chunk[CHUNK_SIZE];
};

static void frame_chunk(struct chunk_stream *stream, size_t size)
{
    Parca__UploadPart part = PARCA__UPLOAD_PART__INIT;
    part.has_chunk = size > 0;
    part.chunk = proto_bytes(stream->chunk, size);
    stream->frame.size = stream->frame_offset = 0;
    if (size)
        append_frame(&stream->frame, &part.base);
}

static uint64_t framed_size(struct chunk_stream *stream)
{
    frame_chunk(stream, CHUNK_SIZE);
    uint64_t whole_chunks = stream->left / CHUNK_SIZE * stream->frame.size;
    frame_chunk(stream, stream->left % CHUNK_SIZE);
    uint64_t size = whole_chunks + stream->frame.size;
    frame_chunk(stream, 0);
    return size;
}

static ssize_t read_chunks(void *source, char *out, size_t most)
{
    struct chunk_stream *stream = source;
    if (stream->frame_offset == stream->frame.size) {
        size_t size = MIN(stream->left, CHUNK_SIZE);
        errno = EIO;
        if (http_read_file(&stream->fd, stream->chunk, size) != (ssize_t)size)
            return -1;
        stream->left -= size;
        frame_chunk(stream, size);
    }
    size_t size = MIN(most, stream->frame.size - stream->frame_offset);
    memcpy(out, stream->frame.data + stream->frame_offset, size);
    stream->frame_offset += size;
    return (ssize_t)size;
}

static enum outcome upload_in_chunks(struct sender *sender, struct symbol_file *file,
                                     Parca__Upload *upload)
{
    AUTO_FREE struct chunk_stream *stream = NEW(struct chunk_stream);
    stream->fd = file->fd;
    stream->left = file->size;
    AUTO_FREE char *url = url_join(sender->backend->url, SYMBOL_SERVICE "Upload");
    struct http_request request = upload_request(sender, "POST", url, file);
    request.headers[0] = CONTENT_TYPE;
    request.read = read_chunks;
    request.source = stream;
    request.body_size = framed_size(stream);
    Parca__UploadPart opening = PARCA__UPLOAD_PART__INIT;
    opening.upload = upload;
    append_frame(&stream->frame, &opening.base);
    request.body_size += stream->frame.size;
    AUTO_REPLY struct http_reply reply = {0};
    enum outcome outcome = exchange(sender, &request, &reply);
    buffer_free(&stream->frame);
    return outcome == OUTCOME_TAKEN ? read_reply(sender, &reply, NULL) : outcome;
}

static enum outcome upload_to_bucket(struct sender *sender, struct symbol_file *file,
                                     const char *url)
{
    struct http_request request = upload_request(sender, "PUT", url, file);
    AUTO_FREE char *signed_size = format_string("X-Upload-Content-Length: %" PRIu64, file->size);
    request.headers[1] = signed_size;
    request.anonymous = true;
    AUTO_REPLY struct http_reply reply = {0};
    return exchange(sender, &request, &reply);
}

static enum outcome offer(struct sender *sender, const struct symbol_file *file, bool *wanted)
{
    Parca__Offer message = PARCA__OFFER__INIT;
    message.build_id = (char *)file->build_id;
    message.build_id_type = GNU_BUILD_ID;
    AUTO_BUFFER struct buffer answer = {0};
    enum outcome outcome =
        call(sender, SYMBOL_SERVICE "ShouldInitiateUpload", &message.base, &answer);
    return outcome == OUTCOME_TAKEN ? read_upload_answer(sender, &answer, wanted) : outcome;
}

static enum outcome initiate(struct sender *sender, const struct symbol_file *file,
                             struct buffer *answer)
{
    /* The server only compares it with the hash of a file that it found invalid. */
    AUTO_FREE char *hash = format_string("%s-%" PRIu64, file->build_id, file->size);
    Parca__Initiate message = PARCA__INITIATE__INIT;
    message.build_id = (char *)file->build_id;
    message.size = (int64_t)file->size;
    message.hash = hash;
    message.build_id_type = GNU_BUILD_ID;
    return call(sender, SYMBOL_SERVICE "InitiateUpload", &message.base, answer);
}

static enum outcome send_symbols(struct sender *sender, struct symbol_file *file)
{
    bool wanted = false;
    AUTO_BUFFER struct buffer answer = {0};
    enum outcome outcome = offer(sender, file, &wanted);
    if (!wanted || (outcome = initiate(sender, file, &answer)) != OUTCOME_TAKEN)
        return outcome;
    AUTO_MESSAGE Parca__Initiated *initiated = proto_unpack(&parca__initiated__descriptor, &answer);
    if (!initiated)
        return sender_fail_garbled(sender);
    Parca__Upload upload = PARCA__UPLOAD__INIT;
    upload.build_id = (char *)file->build_id;
    upload.upload_id = initiated->instructions->upload_id;
    outcome = initiated->instructions->strategy == BY_SIGNED_URL
                  ? upload_to_bucket(sender, file, initiated->instructions->signed_url)
                  : upload_in_chunks(sender, file, &upload);
    if (outcome != OUTCOME_TAKEN)
        return outcome;
    return call(sender, SYMBOL_SERVICE "MarkUploadFinished", &upload.base, NULL);
}

static enum outcome check(struct sender *sender)
{
    const Parca__WriteRaw nothing = PARCA__WRITE_RAW__INIT;
    return call(sender, WRITE_RAW, &nothing.base, NULL);
}

const struct backend_kind parca_backend = {
    .name = "parca",
    /* The server gives a request five seconds to arrive. */
    .limits = {.samples = SIZE_MAX, .bytes = MIB},
    .send = send_slice,
    .check = check,
    .send_symbols = send_symbols,
};
