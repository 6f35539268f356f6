/* A sender for each kind of backend that speaks HTTP. */
#pragma once

#include "export/backends/backend.h"

enum {
    TO_PYROSCOPE,
    TO_PARCA,
    TO_OTLP,
    TO_HTTP,
    SENDER_COUNT
};

struct sender sender_number(unsigned number);
/* Sends a stored profile as a shipper does, though in smaller slices. */
enum outcome sender_deliver(struct sender *sender, const struct entry *entry,
                            const struct buffer *pprof);
