/* Names a binary's addresses from the cache alone. */
#pragma once

#include "agent/symbolizer/binary.h"

struct lookup {
    struct profile *profile;
    struct symbolizer_tally *tally;
    /* Name with what there is, rather than leave addresses until missing tables are made. */
    bool is_final;
};

/* Takes the addresses that it settles out of `wanted`, and lists in `missing` the tables that the
 * others need. What nothing names gets a placeholder. */
void lookup_binary(struct binary *binary, const struct lookup *lookup);
/* Sets `missing` to the details that `wanted` needs, and names nothing. */
void lookup_missing_parts(struct binary *binary);
/* The same for every address of the file. */
void lookup_want_all_parts(struct binary *binary);

/* What a failure to make a table depends on, so that raising a cap brings a new attempt. */
uint64_t hash_of_caps(const struct symbolizer_settings *settings);
