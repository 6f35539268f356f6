/* Growable bytes. A zeroed buffer is empty; once written, a NUL follows its last byte. */
#pragma once

#include "compat/base.h"

struct buffer {
    char *data;
    size_t size, capacity;
};

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))

void buffer_free(struct buffer *buffer);
/* Returns room for `more` bytes at the end. Fill some, then commit that many. */
char *buffer_reserve(struct buffer *buffer, size_t more);
void buffer_commit(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
/* As cursor_varint reads it. */
void buffer_put_varint(struct buffer *buffer, uint64_t number);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
