/* The options of `oldflame report`. They come from flags alone. */
#pragma once

#include "agent/options/option.h"
#include "agent/report/times.h"
#include "export/report/merge.h"

enum report_format {
    FORMAT_AUTO,
    FORMAT_TOP,
    FORMAT_FOLDED,
    FORMAT_HTML,
    FORMAT_PPROF,
};

enum report_order {
    ORDER_SELF,
    ORDER_TOTAL,
};

struct report_settings {
    const char *since, *until, *focus, *ignore, *value_type, *by;
    struct text_list where, base;
    enum report_format format;
    enum report_order order;
    enum normalization normalization;
    int64_t rows;
    bool is_exact;

    /* Made from those. */
    struct time_range ranges[SIDE_COUNT];
    struct text_list base_paths;
};

extern const struct option_group report_options;
