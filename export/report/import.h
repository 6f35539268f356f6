/* Copies parts of one profile into another, where equal parts are kept once. */
#pragma once

#include "export/profile.h"

/* A zeroed pool is empty. */
struct pool {
    struct profile profile;
    bool keeps_addresses; /* without them, stacks that read alike in one build are one */
    struct index mapping_index, location_index, sample_index;
    ARRAY(struct profile_line) lines; /* scratch */
};

/* What the source's parts became. The numbers are one more than they stand for; 0 is "not yet". */
struct import {
    struct pool *pool;
    const struct profile *source;
    uint32_t *strings, *mappings, *functions, *locations;
};

void pool_free(struct pool *pool);

void import_begin(struct import *import, struct pool *pool, const struct profile *source);
void import_end(struct import *import);
uint32_t import_string(struct import *import, uint32_t string);
struct value_type import_type(struct import *import, struct value_type type);
void import_labels(struct import *import, uint32_t label_set, struct profile_label *out);
/* The pool's sample with this one's stack and with a label set of the pool. A new one's values
 * are 0. */
uint32_t import_sample(struct import *import, const struct profile_sample *sample,
                       uint32_t label_set);
