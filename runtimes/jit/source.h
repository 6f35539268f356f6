/* A perf map or a jitdump, read as it grows. Linux's tools/perf/Documentation describes both, in
 * jit-interface.txt and jitdump-specification.txt. */
#pragma once

#include "runtimes/jit/ranges.h"
#include "runtimes/names.h"

struct jit_source {
    int fd; /* -1 while there is none */
    bool is_dump;
    bool is_behind; /* not read to its end, so its ranges may be out of date */
    bool is_in_long_line;
    uint64_t offset;
    struct jit_ranges ranges;
};

/* Reads on, within a bound. False if the file has been deleted, and may have a successor. */
bool jit_source_read(struct jit_source *source);
/* False if no entry covers the address. */
bool jit_source_name(struct jit_source *source, uint64_t address, struct frame_names *names,
                     uint32_t *function);
/* Forgets all that was read, and leaves the descriptor open. */
void jit_source_reset(struct jit_source *source);
