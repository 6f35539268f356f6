/* The ways to show a merge. Each appends to `out`, and may add strings to the merge's profile. */
#pragma once

#include "compat/buffer.h"
#include "export/report/merge.h"
#include "export/report/sites.h"
#include "export/report/terminal.h"

struct top_options {
    enum site_view view;
    bool sorts_by_total;
    bool is_exact;    /* whole numbers in the profile's unit */
    size_t most_rows; /* 0 for what the terminal has room for, and for all if there is none */
    struct terminal terminal;
};

void format_top(struct merge *merge, const struct top_options *options, struct buffer *out);
/* With VIEW_GROUP, the label's value is the root of each stack. */
void format_folded(struct merge *merge, enum site_view view, struct buffer *out);
/* Needs KEEP_ALL. The merge is of no further use. */
void format_pprof(struct merge *merge, struct buffer *out);
/* Needs KEEP_TIMELINE. Each merge is of another type, which the reader can switch to. */
void format_html(struct merge *merges, size_t count, struct buffer *out);

/* Whether the name ends in .html or .htm. */
bool is_page_name(const char *path);
void format_html_of_one(const struct profile *profile, struct buffer *out);
