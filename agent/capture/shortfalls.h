/* What a capture has to do without on this host, why, and the remedy. */
#pragma once

#include "agent/capture/events.h"

struct survey {
    const struct capture_settings *settings;
    const struct target *target;
    const struct events *events;
};

struct shortfall {
    const char *name;  /* in snake case, for the doctor */
    const char *usual; /* what holds when it does not apply, or NULL if that goes without saying */
    bool (*is_absent)(const struct survey *survey, struct error *error);
};

extern const struct shortfall shortfalls[];
extern const size_t shortfall_count;

/* Notes those that apply and are not yet among the bits of *told. */
void shortfalls_tell(const struct survey *survey, unsigned *told);
