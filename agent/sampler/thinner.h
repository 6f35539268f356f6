/* Keeps a share of a stream of samples. Each has the same chance, whatever the stream's rhythm, and
 * the number kept is right to within one. */
#pragma once

#include "compat/base.h"
#include "compat/random.h"

/* The stream is cut into equal stretches, and one sample in each is drawn: to be kept if few are,
 * and to be dropped if most are kept. */
struct thinner {
    uint64_t step, stretch; /* a sample's length, and a stretch's */
    uint64_t position, drawn;
    uint64_t random;
    bool keeps_drawn;
};

/* Keeps `kept` in `all`. */
static inline struct thinner thinner_make(uint64_t kept, uint64_t all, uint64_t seed)
{
    assert(kept <= all);
    bool keeps_drawn = kept < all - kept;
    struct thinner thinner = {.step = keeps_drawn ? kept : all - kept,
                              .stretch = all,
                              .random = seed,
                              .keeps_drawn = keeps_drawn};
    thinner.drawn = random_next(&thinner.random, all);
    return thinner;
}

static inline bool thinner_keeps(struct thinner *thinner)
{
    thinner->position += thinner->step;
    bool is_drawn = thinner->position > thinner->drawn;
    if (is_drawn) {
        uint64_t passed = thinner->drawn - thinner->drawn % thinner->stretch;
        thinner->position -= passed;
        thinner->drawn = thinner->stretch + random_next(&thinner->random, thinner->stretch);
    }
    return is_drawn == thinner->keeps_drawn;
}
