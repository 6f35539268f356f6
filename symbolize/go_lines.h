/* Files, lines and inlined calls from Go's table, a part of it at a time. */
#pragma once

#include "symbolize/go_table.h"

/* Set in the numbers of Go's parts, which share a map with those of DWARF. */
#define GO_PART (UINT32_C(1) << 31)

/* Adds a span for each part, with its number as the value. */
void go_lines_map_parts(const struct go_table *table, span_list *parts);
void go_lines_tabulate(const struct go_table *table, uint32_t part, struct table_builder *builder);
/* The addresses that hold all inline trees, from the table's inline base if it has one. */
struct address_span go_lines_tree_extent(const struct go_table *table);
