/* A courier for each kind of backend that speaks HTTP. */
#pragma once

#include "export/backends/backend.h"

enum {
    TO_PYROSCOPE,
    TO_PARCA,
    TO_OTLP,
    TO_HTTP,
    COURIER_COUNT
};

struct courier courier_number(unsigned number);
/* Sends a stored profile as a shipper does, though in smaller slices. */
enum outcome courier_deliver(struct courier *courier, const struct entry *entry,
                             const struct buffer *pprof);
