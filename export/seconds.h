/* When in its profile each sample's values arose, to the second.
 *
 * pprof has no place for this, and a label would make many samples of each. So it is a field of our
 * own, which other readers pass over. docs/reference.md has its encoding. */
#pragma once

#include "compat/array.h"
#include "compat/buffer.h"
#include "compat/cursor.h"

/* Seconds over which a part of a sample is spread evenly. Second 0 is the Unix second in which the
 * profile begins. Weights count only in relation to those of the same sample. */
struct second_run {
    uint32_t first, length, weight;
};

/* A zeroed one tells of no sample. A sample without runs is spread over the whole profile. */
struct seconds {
    ARRAY(struct second_run) runs; /* each sample's in order of time */
    ARRAY(uint32_t) ends;          /* of each sample's runs */
};

void seconds_free(struct seconds *seconds);
/* Adds a run to the next sample, after those that it has. */
void seconds_add_run(struct seconds *seconds, struct second_run run);
void seconds_end_sample(struct seconds *seconds);

/* Joins the runs that differ least until the encoding fits, or each sample has one left. */
void seconds_coarsen(struct seconds *seconds, size_t most_bytes);

/* The part of a sample, from 0 to 1, that arose before `time`. `start` and `end` are the profile's;
 * all are Unix times in nanoseconds. */
double seconds_share_before(const struct seconds *seconds, size_t sample, int64_t start,
                            int64_t end, int64_t time);

void seconds_encode(const struct seconds *seconds, struct buffer *out);
/* Leaves `seconds` empty if the bytes are malformed, or are of another number of samples. */
void seconds_decode(struct cursor bytes, size_t sample_count, struct seconds *seconds);
