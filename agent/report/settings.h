/* The options of `oldflame report` and `oldflame top`. They come from flags alone. */
#pragma once

#include "agent/options/option.h"
#include "agent/report/times.h"
#include "export/report/formats.h"

enum report_format {
    FORMAT_AUTO,
    FORMAT_TOP,
    FORMAT_FOLDED,
    FORMAT_HTML,
    FORMAT_PPROF,
    FORMAT_JSON,
    FORMAT_JFR,
    FORMAT_SPEEDSCOPE,
};

enum report_order {
    ORDER_SELF,
    ORDER_TOTAL,
};

struct report_settings {
    const char *since, *until, *focus, *ignore, *value_type, *by;
    const char *functions[RELATION_COUNT];
    struct text_list where, base, source_folders;
    int64_t last, interval;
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

/* Gives a zeroed merge its plan and its filter, for a report by `by` in this format. */
void report_plan(const struct report_settings *settings, const char *by, enum report_format format,
                 struct merge *merge);
struct top_options report_table_options(const struct report_settings *settings, const char *by,
                                        struct terminal terminal);
