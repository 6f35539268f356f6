/* A short-lived worker that empties one backend's queue, or stops at the first failure. */
#pragma once

#include "agent/shipping/outbox_parts.h"

/* Each has shippers of its own, so that a long upload of symbols delays no profile. */
enum queue_kind {
    QUEUE_PROFILES,
    QUEUE_SYMBOLS,
    QUEUE_KIND_COUNT,
};

/* Shared between a shipper and the supervisor. The flags are ints since any value may be there. */
struct shipper_status {
    int should_stop;
    int made_progress, lost_profiles;
    int only_claimed; /* all that is left is being sent by another host */
    int64_t retry_after;
};

bool shipper_has_work(const struct outbox *outbox, size_t backend, enum queue_kind kind);
/* Forks a shipper. It exits with STATUS_DONE if it left nothing, and STATUS_SPOOLED if it did. */
pid_t shipper_start(const struct outbox *outbox, size_t backend, enum queue_kind kind,
                    struct shipper_status *status);
