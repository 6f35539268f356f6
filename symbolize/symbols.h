/* The functions of a file, merged from every symbol table that it and its debug file have. */
#pragma once

#include "compat/buffer.h"
#include "compat/string_table.h"
#include "symbolize/elf_file.h"
#include "symbolize/table_builder.h"

/* The value of a span that only call frame information vouches for. */
#define SYMBOL_UNNAMED UINT32_MAX

struct program;

struct symbol {
    uint64_t start, end;
    size_t name; /* offset in `names` */
    uint8_t binding;
    bool is_verbatim; /* Go's names are not mangled, whatever they look like */
    bool is_static;   /* others may have its name */
    /* Of a static: the offset in `names` of its STT_FILE symbol or kernel module, or 0. */
    uint32_t source;
    uint32_t qualifier; /* in `qualifiers`; see homonyms.h */
};

/* A zeroed list is empty. */
struct symbol_list {
    ARRAY(struct symbol) symbols;
    struct buffer names; /* in the form of an ELF string table */
    struct string_table qualifiers;
    uint64_t entry;
    span_list frames; /* what call frame information covers; flattened */
    span_list spans;  /* once settled: flattened, with positions in `symbols` as values */
};

#define AUTO_SYMBOL_LIST __attribute__((cleanup(symbol_list_free)))

void symbol_list_free(struct symbol_list *list);
/* The name is `length` bytes, followed by `suffix`. */
void symbol_list_add(struct symbol_list *list, struct symbol symbol, const char *name,
                     size_t length, const char *suffix);
/* Returns what to put in the `source` of symbols. */
uint32_t symbol_list_add_source(struct symbol_list *list, const char *name);
/* Chooses among aliases and fills `spans`. */
void symbol_list_settle(struct symbol_list *list);
/* Fills and settles the list. */
void symbol_list_read(struct symbol_list *list, const struct program *program);
/* Unnamed functions become FRAME_NUMBER ranges that hold how far before them the function
 * starts. */
void symbol_list_tabulate(struct symbol_list *list, struct table_builder *builder);

static inline const char *symbol_name(const struct symbol_list *list, const struct symbol *symbol)
{
    return list->names.data + symbol->name;
}
