/* Profiles to and from the pprof format. */
#pragma once

#include "compat/buffer.h"
#include "compat/error.h"
#include "export/profile.h"

/* The most that a profile may unpack to. */
#define PPROF_MAX_SIZE (256 * MIB)

/* Appends the profile as gzip. Returns its size before compression, which servers limit. */
size_t pprof_encode(const struct profile *profile, struct buffer *out);

/* If the bytes are gzip, unpacks them into `plain` and points at that. */
bool pprof_unpack(const void **bytes, size_t *size, struct buffer *plain, struct error *error);

/* Reads any valid pprof, gzip or plain, into an empty profile, which a failure leaves empty.
 * Columns are not kept. */
bool pprof_decode(const void *bytes, size_t size, struct profile *out, struct error *error);
