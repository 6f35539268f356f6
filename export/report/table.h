/* Ranks as the rows of a table for a terminal or a pipe. */
#pragma once

#include "export/report/formats.h"
#include "export/report/overview.h"

#define TABLE_GAP 2

struct top_table {
    struct merge *merge;
    const struct top_options *options;
    const struct terminal *terminal;
    struct scale scale;
    double whole; /* what is 100% */
    ARRAY(struct top_row) rows;
};

struct top_table table_for(struct merge *merge, const struct top_options *options);
double table_percent(const struct top_table *table, double amount);

/* These three add a row. `place` heads the column of files and lines. */
void table_add_titles(struct top_table *table, const char *name, const char *place);
void table_add_rank(struct top_table *table, const struct rank *rank);
/* With other words in place of its name and place. With `rank` NULL, it has no figures. */
void table_add_words(struct top_table *table, const struct rank *rank, const char *text);
/* Leaves the table without rows. */
void table_put(struct top_table *table, struct buffer *out);

/* Adds the sections that the options ask for on each of their functions. */
void table_add_functions(struct top_table *table, const struct sites *sites);
