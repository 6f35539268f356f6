/* The gzip container, in memory. */
#pragma once

#include <zlib.h>

#include "compat/buffer.h"
#include "compat/error.h"

struct gzip_writer {
    z_stream stream;
    struct buffer *out;
};

/* Appends to `out`, at the fastest level: the time is on the profiled host's bill. */
void gzip_begin(struct gzip_writer *writer, struct buffer *out);
void gzip_write(struct gzip_writer *writer, const void *bytes, size_t size);
void gzip_end(struct gzip_writer *writer);

bool is_gzip(const void *bytes, size_t size);
/* Appends the content of all members. Fails as soon as it passes `limit` bytes. */
bool gzip_inflate(const void *bytes, size_t size, size_t limit, struct buffer *out,
                  struct error *error);
