/* A file's DWARF, divided into parts of whole compilation units that can be read one at a time. */
#pragma once

#include <elfutils/libdw.h>

#include "symbolize/debug_file.h"
#include "symbolize/table_builder.h"

struct dwarf_unit {
    Dwarf_Off die_offset;
    uint32_t part;
};

/* A zeroed one is closed. */
struct dwarf_file {
    /* The caller sets these, and keeps them open. */
    const struct elf_file *file;
    const struct debug_places *places;
    const char *program_path;
    uint64_t bias;

    struct elf_file alternate_file;
    Dwarf *dwarf, *alternate;
    uint64_t code_start, code_end;
    ARRAY(struct dwarf_unit) units;
    size_t held; /* a guess at the bytes that libdw has allocated */
};

/* Finds no units without DWARF, or without the dwz file that it refers to. */
void dwarf_file_open(struct dwarf_file *file);
void dwarf_file_close(struct dwarf_file *file);
/* Adds the ranges of each unit, with the number of its part as their value. */
void dwarf_file_map_parts(struct dwarf_file *file, span_list *parts);
void dwarf_file_tabulate(struct dwarf_file *file, uint32_t part, struct table_builder *builder);

/* libdw over a file, without the sections that naming does not read. */
Dwarf *dwarf_open_for_naming(const struct elf_file *file);
/* Adds the span at the program's addresses, unless it is of code that the linker discarded. */
void dwarf_file_add_span(const struct dwarf_file *file, struct address_span span, span_list *spans);
