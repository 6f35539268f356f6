/* SHA-256 (FIPS 180-4), which not every libcurl brings a library for. */
#pragma once

#include "compat/base.h"

#define SHA256_SIZE 32

void sha256(const void *bytes, size_t size, uint8_t digest[SHA256_SIZE]);
