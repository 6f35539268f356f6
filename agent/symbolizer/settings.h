/* The options that say where names come from, and what finding them may cost. */
#pragma once

#include "agent/options/option.h"

enum symbolize_mode {
    SYMBOLIZE_AUTO,
    SYMBOLIZE_LOCAL,
    SYMBOLIZE_REMOTE,
};

struct symbolizer_settings {
    enum symbolize_mode mode;
    bool upload_symbols, upload_code;
    struct text_list debug_folders; /* absolute, with symbolic links resolved */
    struct text_list debuginfod_urls;
    int64_t memory_cap, cache_size; /* bytes */
    int64_t time_per_file;
};

extern const struct option_group symbolizer_options;
