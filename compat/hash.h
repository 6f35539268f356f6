/* Hashes for tables in memory. They may change between releases, so never store one. */
#pragma once

#include <string.h>

#include "compat/base.h"

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    /* Folding the full product spreads every input bit over both halves. */
    __uint128_t product = (__uint128_t)(hash ^ value ^ 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_pair(uint64_t first, uint64_t second)
{
    return hash_mix(hash_mix(0, first), second);
}

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
    const char *at = bytes;
    uint64_t hash = hash_mix(0, size);
    uint64_t word;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = hash_mix(hash, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | (uint8_t)*at++;
    return hash_mix(hash, word);
}
