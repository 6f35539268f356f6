/* A program or library together with its debug file: all that can name its addresses. */
#pragma once

#include "symbolize/dwarf_file.h"
#include "symbolize/go_table.h"

struct program {
    const struct debug_places *places;
    struct debug_query query;
    struct elf_file file, debug; /* either may be closed */
    uint64_t bias;               /* what to add to the addresses of the richer one */

    bool has_go;
    struct go_table go;
    struct dwarf_file dwarf;
};

#define AUTO_PROGRAM __attribute__((cleanup(program_close)))

/* Takes over `fd`, which is -1 for a file that is gone. The other arguments must outlive the
 * program. */
void program_open(struct program *program, int fd, const char *path, const char *build_id,
                  const struct debug_places *places);
void program_close(struct program *program);

/* The file with the most to tell: DWARF, else symbols. Closed if both are. */
const struct elf_file *program_richest_file(const struct program *program);
/* Sets `missing` to the build id of a debug file or dwz file that would add to what is there, or
 * to "". Returns whether the DWARF is all there. */
bool program_check_dwarf(const struct program *program, char missing[BUILD_ID_TEXT_SIZE]);

/* Details are files, lines and inlined calls. */
void program_open_details(struct program *program);
/* A table that gives, for each address with details, the number of the part that has them. */
void program_tabulate_parts(struct program *program, struct table_builder *builder);
void program_tabulate_part(struct program *program, uint32_t part, struct table_builder *builder);
