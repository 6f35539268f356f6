/* What the walker needs of one ELF file: its CFI and its code. Addresses are the file's own. */
#pragma once

#include <elfutils/libdw.h>

#include "unwind/machine.h"

/* Returns the file's separate debug file, which stays the caller's, or NULL. */
typedef Elf *debug_file_opener(void *context);

struct image {
    uint32_t id; /* never used twice, since rules are cached under it */
    const struct machine *machine;
    Elf *elf;
    uint64_t entry;
    bool is_go, is_c_library;
    bool has_generated_code; /* a runtime wants to step what has no CFI in it */

    Dwarf_CFI *eh_frame;
    bool has_read_eh_frame, has_eh_frame_table;
    uint32_t lookups;
    volatile bool is_in_libdw; /* for a handler of faults, which a damaged file can cause there */

    debug_file_opener *open_debug_file;
    /* Optional: how far Go's own table puts SP below the return address there, or 0. */
    uint32_t (*go_frame_size)(const struct image *image, uint64_t address);
    /* Optional: whether that table has the function there as the first of a thread or goroutine. */
    bool (*is_go_root)(const struct image *image, uint64_t address);
    void *context;
    Dwarf *dwarf; /* holds .debug_frame alone */
    uint64_t debug_frame_shift;
    bool has_read_debug_frame;
};

/* `elf` must be opened with ELF_C_READ_MMAP, as must the debug file, and outlive the image.
 * False if it is not for a machine that we know. */
bool image_init(struct image *image, uint32_t id, Elf *elf);
/* Frees the parsed CFI, which is read again when needed. */
void image_release(struct image *image);

/* The CFI row for an address, which the caller frees before asking again; or NULL. */
Dwarf_Frame *image_frame(struct image *image, uint64_t address);

struct row_span {
    uint64_t start, end;
};

/* The same. `row` comes with the lowest start of interest, and gets a span where the answer holds.
 */
Dwarf_Frame *image_row(struct image *image, uint64_t address, struct row_span *row);
/* The executable segment around an address; empty if there is none. */
struct memory image_code(const struct image *image, uint64_t address);
/* The first that overlaps these addresses. */
struct memory image_code_within(const struct image *image, uint64_t address, uint64_t length);
/* The address of the byte at `offset` in the file, for a mapping of code that starts there. */
bool image_address_of(const struct image *image, uint64_t offset, uint64_t length,
                      uint64_t *address);
/* What ends just before `pc`. Never FAR_CALL. */
enum call_kind image_call_before(const struct image *image, uint64_t pc, uint64_t *target);
/* The next loaded segment's address less its offset in the file. `position` starts at 0. */
bool image_next_shift(const struct image *image, int *position, uint64_t *shift);
/* Whether two return addresses, each less one, follow calls by one function to different ones. */
bool image_calls_diverge(struct image *image, uint64_t first, uint64_t second);
