/* The one table of options, put together from each part's rows. */
#pragma once

#include "agent/options/option.h"

struct table_section {
    const struct option_group *group;
    size_t offset; /* of the group's settings in struct settings */
};

extern const struct table_section option_table[];
extern const size_t option_table_size;

/* Loops over every row, with its section. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define TABLE_EACH(section, row)                                                                   \
    for (const struct table_section *section = option_table;                                       \
         (section) < option_table + option_table_size; (section)++)                                \
        for (const struct option_row *row = (section)->group->rows;                                \
             (row) < (section)->group->rows + (section)->group->row_count; (row)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Ignores letter case, and takes '_' for '-'. NULL if there is none. */
const struct option_row *table_find(const char *name);
/* The name of an option for these commands that is close to this one, or NULL. */
const char *table_suggest(const char *name, unsigned commands);
/* How many letters must be changed, added, dropped or swapped. */
size_t edit_distance(const char *a, const char *b);

/* The options of these commands, under their groups' titles. */
void table_print_help(unsigned commands, struct buffer *out);
