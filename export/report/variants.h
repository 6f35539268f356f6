/* Decides which of a merge's functions of one name are one function.
 *
 * A profile has no identity for a function that lasts across builds: paths, lines and parameters
 * all change. So two that were seen in one build or one process are compared exactly, and others
 * are joined, the most alike first, unless that would join two of the first kind. */
#pragma once

#include "export/report/sightings.h"

/* One function of the merge, in one mapping. Texts are numbers in `texts`, and 0 if unknown. */
struct variant {
    uint32_t mapping, function; /* the merge's; either may be PROFILE_NONE */
    uint32_t name;
    uint32_t signature; /* of C++: the name with its parameters */
    uint32_t source, source_base, source_without_versions, start_line;
    uint32_t binary, binary_without_versions, binary_base_without_versions, build_id;
    struct input_range inputs;
    bool is_native, is_inlined; /* the second, if it was never seen otherwise */
    bool has_linkage;           /* C++ allows only one function with its signature */
    bool has_homonym;           /* another of its name is in its build or its process */
    bool is_qualified;          /* the profile says where it is defined */

    /* Among the variants of its name and source file that are known to be other functions. */
    uint32_t homonyms_before, homonyms_after;
    /* The variants of one function are a ring. */
    struct variant *leader, *next;
    uint32_t shown_name; /* of a leader */
};

/* Of a binary or a source folder. */
struct path_facts {
    struct input_range inputs;
    bool has_sources; /* in the folder itself */
};

struct variants {
    const struct profile *profile;
    const struct sightings *sightings;
    ARRAY(struct variant) all;
    struct index index;
    struct string_table texts;
    ARRAY(struct path_facts) path_facts; /* by text */
};

/* Returns its position in `all`. With no function, it stands for the mapping's file. */
uint32_t variants_add(struct variants *variants, uint32_t location, uint32_t function,
                      const char *name, bool is_inlined);
/* Gives the variants of one function the same leader. Calls `each_name` with the leaders that have
 * one name. Nothing may be added afterwards. */
void variants_join(struct variants *variants,
                   void (*each_name)(struct variants *, struct variant **leaders, size_t count));
void variants_free(struct variants *variants);

/* A C++ symbol's name with its parameters, for the caller to free; else NULL. */
char *signature_of(const char *symbol);

static inline const char *variant_text(const struct variants *variants, uint32_t text)
{
    return string_table_get(&variants->texts, text);
}
