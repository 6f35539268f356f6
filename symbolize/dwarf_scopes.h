/* Joins a compilation unit's functions and inlined calls with its line table. */
#pragma once

#include "symbolize/dwarf_file.h"

struct unit_code {
    Dwarf_Die die;
    span_list ranges;
    Dwarf_Lines *lines;
    span_list rows; /* sorted and disjoint, with positions in `lines` as values */
};

void dwarf_scopes_tabulate(const struct dwarf_file *file, struct unit_code *code,
                           struct table_builder *builder);
