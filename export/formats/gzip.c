#include "export/formats/gzip.h"

#include <limits.h>

#include "compat/memory.h"

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    DEFAULT_MEMORY_LEVEL = 8,
    CHUNK_SIZE = 64 * KIB,
};

void gzip_begin(struct gzip_writer *writer, struct buffer *out)
{
    *writer = (struct gzip_writer){.out = out};
    if (deflateInit2(&writer->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
                     DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        out_of_memory();
}

/* One call of deflate or inflate, into a further chunk of `out`. */
static int step(int (*convert)(z_stream *, int), z_stream *stream, int flush, struct buffer *out)
{
    stream->next_out = (Bytef *)buffer_reserve(out, CHUNK_SIZE);
    stream->avail_out = CHUNK_SIZE;
    int result = convert(stream, flush);
    buffer_commit(out, CHUNK_SIZE - stream->avail_out);
    return result;
}

void gzip_write(struct gzip_writer *writer, const void *bytes, size_t size)
{
    writer->stream.next_in = (Bytef *)bytes;
    writer->stream.avail_in = (uInt)size;
    while (writer->stream.avail_in)
        step(deflate, &writer->stream, Z_NO_FLUSH, writer->out);
}

void gzip_end(struct gzip_writer *writer)
{
    while (step(deflate, &writer->stream, Z_FINISH, writer->out) == Z_OK)
        continue;
    deflateEnd(&writer->stream);
}

bool is_gzip(const void *bytes, size_t size)
{
    const uint8_t *start = bytes;
    return size >= 2 && start[0] == 0x1f && start[1] == 0x8b;
}

bool gzip_inflate(const void *bytes, size_t size, size_t limit, struct buffer *out,
                  struct error *error)
{
    z_stream stream = {.next_in = (Bytef *)bytes, .avail_in = (uInt)MIN(size, UINT_MAX)};
    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        out_of_memory();
    size_t most = out->size + limit;
    int result = Z_OK;
    while (result == Z_OK && out->size <= most) {
        result = step(inflate, &stream, Z_NO_FLUSH, out);
        if (result == Z_STREAM_END && stream.avail_in)
            result = inflateReset(&stream);
    }
    inflateEnd(&stream);
    if (out->size > most)
        return FAIL(error, "it unpacks to more than the limit of %zu MiB", limit / MIB);
    return result == Z_STREAM_END ||
           FAIL(error, "its gzip data is %s", result == Z_BUF_ERROR ? "cut short" : "damaged");
}
