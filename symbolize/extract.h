/* Writes what another machine needs to name a program's addresses, as an ELF file. */
#pragma once

#include "symbolize/program.h"

struct extract_options {
    bool with_details; /* DWARF and Go's table, as well as symbols */
    bool with_code;    /* the contents of the program's own sections */
    uint64_t size_limit;
};

enum extract_result {
    EXTRACT_DONE,
    EXTRACT_NOTHING,
    EXTRACT_TOO_LARGE,
    EXTRACT_FAILED
};

/* All sources of symbols are merged into one .symtab, which is all that some servers read.
 * Nothing is written unless there is something to write, and it fits. */
enum extract_result extract_symbols(const struct program *program,
                                    const struct extract_options *options, int fd);
