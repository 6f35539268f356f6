/* The table of functions, lines and inlined calls that Go's runtime needs, and that stripping
 * therefore leaves in place (pclntab). Reads the formats of Go 1.16, 1.18 and 1.20 onwards. */
#pragma once

#include "symbolize/symbols.h"

#define GO_TABLE_SECTION ".gopclntab"
/* In an extracted file, which lacks the program's data among which the linker puts them. */
#define GO_TREES_SECTION ".go_inline_trees"

enum go_format {
    GO_1_16,
    GO_1_18,
    GO_1_20
};

/* Points into its file, and needs no closing. */
struct go_table {
    const struct elf_file *file;
    uint64_t address, size;
    enum go_format format;
    size_t word_size, instruction_size;
    uint64_t function_count, text;
    struct cursor names, units, files, values, functions;
    uint64_t inline_base; /* what offsets of inline trees count from, or 0 if unknown */
};

struct go_function {
    uint64_t start, end;
    uint32_t name, unit, start_line;
    bool is_top_frame; /* Go's own tracebacks end there */
    bool writes_sp;    /* in ways that the table does not follow */
    uint32_t sp_values, file_values, line_values, inline_values;
    uint64_t inline_tree; /* an address in Go 1.16, later an offset; UINT32_MAX without one */
};

/* An inlined call. */
struct go_call {
    uint32_t name, start_line;
    uint32_t site; /* an instruction that has the call's file and line, from the function's start */
};

bool go_table_open(struct go_table *table, const struct elf_file *file);
bool go_table_function(const struct go_table *table, uint64_t position,
                       struct go_function *function);
bool go_table_function_at(const struct go_table *table, uint64_t address,
                          struct go_function *function);
bool go_table_function_named(const struct go_table *table, const char *name,
                             struct go_function *function);
/* Each step of one of a function's tables of values: a span of code, and its value. */
void go_table_values(const struct go_table *table, const struct go_function *function,
                     uint32_t offset, span_list *values);
const char *go_table_name(const struct go_table *table, uint32_t name);
/* Empty if the file lacks it. */
struct cursor go_table_inline_tree(const struct go_table *table,
                                   const struct go_function *function);
bool go_table_call(const struct go_table *table, const struct go_function *function,
                   struct cursor tree, uint32_t position, struct go_call *call);
void go_table_add_symbols(const struct go_table *table, struct symbol_list *list);

static inline uint64_t go_call_size(const struct go_table *table)
{
    return table->format == GO_1_20 ? 16 : 20;
}
