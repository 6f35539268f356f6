/* The half of a unit that -gsplit-dwarf puts in a .dwo file. libdw can join the halves only if it
 * opens that file itself, by path, which a worker may not do and which would miss a container's
 * root. So the addresses, which stay with the skeleton half, are resolved here. */
#pragma once

#include "symbolize/dwarf_file.h"

/* A zeroed one is closed. */
struct split_unit {
    const struct dwarf_file *parent;
    struct elf_file file;
    Dwarf *dwarf;
    Dwarf_Die die;
    Dwarf_Half version;
    uint8_t address_size, offset_size;
    Dwarf_Addr base;
    struct cursor addresses, ranges;
};

bool split_unit_is_skeleton(Dwarf_Die *unit);
/* Takes only a file whose unit id matches. Close it even on failure. */
bool split_unit_open(struct split_unit *split, const struct dwarf_file *parent,
                     Dwarf_Die *skeleton);
void split_unit_close(struct split_unit *split);
/* Adds a copy of `span` for each of the entry's ranges. */
void split_unit_add_ranges(const struct split_unit *split, Dwarf_Die *die, struct address_span span,
                           span_list *spans);
