/* The file by which a runtime was recognized, and the symbols in it. */
#pragma once

#include "unwind/functions.h"

/* Valid only while a runtime attaches. */
struct runtime_file {
    const char *path;
    struct image *image;
    uint64_t bias;  /* an address in the process less this is the ELF address */
    uint64_t start; /* of its code, in the process */
    /* By Go's own table, which a stripped file has too. Empty if there is none of that name. */
    struct function_span (*find_go_function)(const struct image *image, const char *name);
};

struct runtime_symbol {
    uint64_t address; /* in the process; 0 if the file defines no such symbol */
    uint64_t size;
};

/* Looks up several symbols in one pass over .dynsym, and over .symtab if any is left. */
void runtime_find_symbols(const struct runtime_file *file, const char *const *names, size_t count,
                          struct runtime_symbol *symbols);

/* Sets a bit for each of up to 64 names that is a section of the file, a thread-local variable that
 * it exports, or a large function that it exports or, if it is a program, has a symbol for. It
 * reads little of even a large file. */
uint64_t find_marks(Elf *elf, const char *const *names, size_t count);
/* The section's bytes in the file, at its address in the process. Empty if there is none, and
 * without `bytes` if it takes no room in the file. */
struct memory runtime_find_section(const struct runtime_file *file, const char *name);
/* Where the first string in .rodata that begins like this goes on, or NULL. */
const char *runtime_find_text(const struct runtime_file *file, const char *prefix);
