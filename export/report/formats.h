/* The ways to show a merge. Each appends to `out`, and may add strings to the merge's profile. */
#pragma once

#include "compat/buffer.h"
#include "export/report/ranking.h"
#include "export/report/terminal.h"

/* The row that a live view has picked. */
struct top_cursor {
    char *picked; /* its name, or NULL; replaced by that of the row `step` further on */
    long step;
    const char *search; /* only rows with this text in their name are shown */
};

struct source_reader {
    /* False if this host has no such source file. */
    bool (*read)(void *context, const char *path, struct buffer *text);
    void *context;
};

struct top_options {
    enum site_view view;
    bool sorts_by_total;
    bool is_exact;    /* whole numbers in the profile's unit */
    size_t most_rows; /* 0 for what the terminal has room for, and for all if there is none */
    struct terminal terminal;
    /* Names or patterns. With any, the table is of what is around those functions. */
    const char *functions[RELATION_COUNT];
    struct source_reader sources; /* optional */
    struct top_cursor *cursor;    /* optional */
};

bool top_shows_functions(const struct top_options *options);
/* The functions that are asked about in a relation, largest total first. */
void top_find_functions(struct merge *merge, const struct sites *sites,
                        const struct top_options *options, enum relation relation, ranking *out);

void format_top(struct merge *merge, const struct top_options *options, struct buffer *out);
void format_json(struct merge *merge, const struct top_options *options, struct buffer *out);
/* With VIEW_GROUP, the label's value is the root of each stack. */
void format_folded(struct merge *merge, enum site_view view, struct buffer *out);
/* Needs KEEP_ALL. The merge is of no further use. */
void format_pprof(struct merge *merge, struct buffer *out);
/* These two need KEEP_TIMELINE, and make a thread or a profile of each group. */
void format_jfr(struct merge *merge, struct buffer *out);
void format_speedscope(struct merge *merge, enum site_view view, struct buffer *out);
/* Needs KEEP_TIMELINE. Each merge is of another type, which the reader can switch to. */
void format_html(struct merge *merges, size_t count, struct buffer *out);

/* Whether the name ends in .html or .htm. */
bool is_page_name(const char *path);
void format_html_of_one(const struct profile *profile, struct buffer *out);
