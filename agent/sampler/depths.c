#include "agent/sampler/depths.h"

#define SHORTEST_COPY (16 * KIB)
#define LEAST_SAMPLES 5000

void depths_add(struct depths *depths, size_t copied, size_t needed, bool is_chained)
{
    depths->samples++;
    depths->deepest = MAX(depths->deepest, needed);
    depths->chained_bytes += is_chained ? copied : 0;
}

size_t depths_choose_copy(const struct depths *depths)
{
    size_t copy = MAX(2 * depths->deepest, SHORTEST_COPY);
    return depths->samples >= LEAST_SAMPLES && depths->chained_bytes / depths->samples >= 2 * copy
               ? copy
               : 0;
}

bool depths_outgrow(const struct depths *depths, size_t copy)
{
    return depths->deepest > copy / 4 * 3;
}
