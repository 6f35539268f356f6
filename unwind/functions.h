/* Where an image's functions begin and end, and which of them others can call by name. */
#pragma once

#include "unwind/image.h"

/* `end` is 0 if it is not known. */
struct function_span {
    uint64_t start, end;
};

/* By the table in .eh_frame_hdr, which is quick. */
struct function_span function_with_cfi(const struct image *image, uint64_t address);
/* From the end of the function before an address to the start of the next, by the same table. */
struct function_span gap_without_cfi(const struct image *image, uint64_t address);
/* By that, or else by a search of the symbols. */
struct function_span function_around(struct image *image, uint64_t address);

/* The name of the symbol that the loader puts in this slot of the GOT, or NULL. */
const char *function_imported_at(struct image *image, uint64_t slot);

#define MAX_SYMBOL_VERSIONS 4
/* Stands for a function that the loader has a resolver choose (STT_GNU_IFUNC). */
#define CHOSEN_AT_LOAD UINT64_MAX
/* The entries of the dynamic symbols of that name. Returns how many. */
size_t functions_exported_as(struct image *image, const char *name,
                             uint64_t entries[MAX_SYMBOL_VERSIONS]);
