/* The sample types of a capture's profiles, and where each event's weights go. */
#pragma once

#include "agent/capture/event_set.h"
#include "export/profile.h"

struct columns {
    /* Bit n is set if the weight counts in a sample's nth value. By position in the event set. */
    uint32_t fed[MAX_EVENTS][MAX_MEASURES];
    bool has_wall;
};

struct columns set_value_types(struct profile *profile, const struct event_set *events);
