/* The self and total amounts of each function, line, file, module or label value. */
#pragma once

#include "export/report/merge.h"
#include "export/report/sites.h"

#define NO_GROUP "(none)"

struct rank {
    const char *name;
    /* The base's are scaled. A stack counts once in a total, however often it recurses. */
    double self[SIDE_COUNT], total[SIDE_COUNT];
    const struct code_site *hottest; /* NULL for a label's value */
};

typedef ARRAY(struct rank) ranking;

/* Fills an empty ranking, largest first; in a comparison, largest change first. */
void rank_merge(struct merge *merge, const struct sites *sites, enum site_view view, bool by_total,
                ranking *out);

enum relation {
    RELATION_CALLERS,
    RELATION_CALLEES,
    RELATION_LINES,
    RELATION_COUNT,
};

/* The same for the functions next to one, or for its lines in their order. Each has the amounts of
 * the stacks with that call or line; as self, of those that end with it. `function` is a site's
 * name. */
void rank_around(const struct merge *merge, const struct sites *sites, uint32_t function,
                 enum relation relation, ranking *out);
/* Leaves those of this name, or if there is none, those that match it as a pattern. */
void ranking_keep_named(ranking *ranks, const char *text);

static inline double change_of(const double amounts[SIDE_COUNT])
{
    return amounts[SIDE_MAIN] - amounts[SIDE_BASE];
}
