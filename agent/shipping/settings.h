/* Where profiles go, and how much may wait on disk. */
#pragma once

#include "agent/options/option.h"
#include "export/store.h"

#define MAX_BACKENDS 8

struct shipping_settings {
    const char *backends[MAX_BACKENDS]; /* checked; see backend_parse */
    size_t backend_count;
    struct store_bounds spool, history;
    int64_t upload_size, upload_rate; /* of symbol files */
};

extern const struct option_group shipping_options;
