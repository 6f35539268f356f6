/* What the supervisor is told on a window's channel. */
#pragma once

#include "agent/closer/storage.h"
#include "agent/metrics/metrics.h"
#include "agent/privilege/access.h"

enum window_message_kind {
    WINDOW_WANTS_OPENER = WANTS_OPENER,
    WINDOW_CUT,          /* by the sampler: the rings are free for another */
    WINDOW_WANTS_FOLDER, /* answered with a byte, and the folder if it could be opened */
    WINDOW_STORED,
    WINDOW_NAMED_EARLY, /* only `symbolizer` is set */
};

struct window_message {
    uint32_t kind;
    int32_t output_errno;
    char folder_name[16];
    struct stored_copies copies;
    struct tally tally;
    struct symbolizer_tally symbolizer;
    struct window_metrics agent_metrics;
};
