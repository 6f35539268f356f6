/* Adding one profile's samples to a merge: its types, its labels and the filter. */
#pragma once

#include "export/report/merge.h"

/* What has become of a source's sample. */
enum {
    NOT_YET_SEEN,
    FILTERED_OUT,
    FIRST_PLACE, /* from here on, a position among the merge's samples */
};

struct addition {
    struct merge *merge;
    struct import import;
    enum side side;
    size_t columns[PROFILE_MAX_VALUE_TYPES]; /* the source's for each of ours, or NO_COLUMN */
    size_t count_column;
    struct time_span whole; /* of the source */
    ARRAY(uint32_t) hosts;  /* the source's, as numbers in the merge's `all_hosts` */
    uint32_t *sets;   /* the merge's for each label set, or PROFILE_NONE if it is filtered out */
    uint8_t *marks;   /* by location; NULL if no function is filtered */
    uint32_t *places; /* by sample */
};

/* The column of `in` that has the type and the unit of one of `of`, or NO_COLUMN. */
size_t find_like_column(const struct profile *in, const struct profile *of, size_t column);

/* Whether the profile's stacks, its values and `more` stay within the merge's limits. */
bool merge_has_room(struct merge *merge, const struct profile *profile, double more,
                    struct error *error);

void addition_begin(struct addition *addition, struct merge *merge, const struct profile *source,
                    enum side side);
void addition_end(struct addition *addition);

void addition_add_comment(struct addition *addition, uint32_t comment);
/* Counts in a time that the source covers. */
void addition_add_span(struct addition *addition, const struct time_span *span, int64_t period);
/* Counts a piece of that time into the timeline. NULL for the base. */
struct time_slice *addition_slice(struct addition *addition, const struct time_span *piece);
/* `parts` are in the merge's columns, and `count` is how many samples they stand for. */
void addition_add(struct addition *addition, uint32_t sample, const int64_t *parts, int64_t count,
                  struct time_slice *slice);
