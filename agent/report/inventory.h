/* What there is to select, for when a selection comes out empty. */
#pragma once

#include "compat/buffer.h"
#include "export/profile.h"
#include "export/report/timeline.h"

enum {
    INVENTORY_KEYS = 24,
    INVENTORY_VALUES = 8,
};

struct inventory_row {
    uint32_t key;
    uint32_t values[INVENTORY_VALUES];
    size_t value_count;
    bool has_more;
};

/* A zeroed one is empty. */
struct inventory {
    struct time_span times;
    struct string_table strings;
    struct inventory_row types, labels[INVENTORY_KEYS];
    size_t label_count;
};

/* Notes its sample types and labels. */
void inventory_add(struct inventory *inventory, const struct profile *profile);
/* Indented lines, safe for a terminal. */
void inventory_print(const struct inventory *inventory, struct buffer *out);
void inventory_free(struct inventory *inventory);
