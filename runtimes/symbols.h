/* The file by which a runtime was recognized, and the symbols in it. */
#pragma once

#include "unwind/image.h"

/* Valid only while a runtime attaches. */
struct runtime_file {
    const char *path;
    struct image *image;
    uint64_t bias;  /* an address in the process less this is the ELF address */
    uint64_t start; /* of its code, in the process */
};

struct runtime_symbol {
    uint64_t address; /* in the process; 0 if the file defines no such symbol */
    uint64_t size;
};

/* Looks up several symbols in one pass over .dynsym, and over .symtab if any is left. */
void runtime_find_symbols(const struct runtime_file *file, const char *const *names, size_t count,
                          struct runtime_symbol *symbols);
