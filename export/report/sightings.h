/* When and where a merge's code was seen. The sum of the samples no longer shows that, and it is
 * what tells two versions of one function from two functions. */
#pragma once

#include "export/profile.h"

/* From the first to the last input that has something, counted from 1. A zeroed one is empty. */
struct input_range {
    uint32_t first, last;
};

/* A process ran a function that shares its name with another in the same input. */
struct function_sighting {
    uint64_t group; /* a hash of the process, the mapping and the function's name */
    uint32_t function;
};

/* Locations and functions are the merge's. A zeroed one is empty. */
struct sightings {
    ARRAY(struct input_range) locations;
    ARRAY(uint64_t) pairs; /* of functions that one process ran side by side */
    struct index pair_index;

    /* Of the input that is being added. */
    uint32_t input_count;
    const struct profile *input;
    uint8_t *pending;         /* by its location: what is still to note */
    uint64_t *last_processes; /* by its location */
    ARRAY(struct function_sighting) list;
};

void sightings_begin(struct sightings *sightings, const struct profile *input);
/* `merged` is what `sample` became in `sum`. The base of a saved comparison counts as an input of
 * its own. */
void sightings_add(struct sightings *sightings, const struct profile_sample *sample, bool is_base,
                   const struct profile *sum, const struct profile_sample *merged);
/* For an input that stands for several: the sample was seen as late as in that one of them. */
void sightings_prolong(struct sightings *sightings, uint32_t input, bool is_base,
                       const struct profile *sum, const struct profile_sample *merged);
void sightings_end(struct sightings *sightings);
void sightings_free(struct sightings *sightings);

/* Known only for functions of one name, and of files with one base name, without a build id. */
bool ran_side_by_side(const struct sightings *sightings, uint32_t function, uint32_t other);

static inline void input_range_add(struct input_range *range, struct input_range more)
{
    range->first = range->first && range->first < more.first ? range->first : more.first;
    range->last = MAX(range->last, more.last);
}

static inline bool input_ranges_overlap(struct input_range a, struct input_range b)
{
    return a.first <= b.last && b.first <= a.last;
}
