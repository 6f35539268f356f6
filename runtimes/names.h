/* Named frames: those that a runtime has named. Their address holds a function's number and a line,
 * and their file says which runtime it was. */
#pragma once

#include "compat/string_table.h"
#include "runtimes/registry.h"
#include "unwind/walk.h"

/* The numbers of frames' files. The library's caller gives out those from the last on. */
enum {
    FILE_ANONYMOUS, /* generated code without a name; the address is the process's */
    FIRST_RUNTIME_FILE,
    FIRST_OTHER_FILE = FIRST_RUNTIME_FILE + RUNTIME_COUNT,
};

#define NO_FUNCTION UINT32_MAX
#define LINE_BITS 24
#define MAX_LINE ((1U << LINE_BITS) - 1)

struct named_function {
    uint32_t name, file; /* in the table's strings */
    uint32_t start_line;
};

/* A zeroed table is ready. */
struct frame_names {
    ARRAY(struct named_function) functions;
    struct index index;
    struct string_table strings;
    size_t text_size;
    /* Rises when the table is emptied, which happens only between windows. A number from another
     * generation means nothing, so whoever keeps numbers compares this first. */
    uint32_t generation;
};

void frame_names_free(struct frame_names *names);
void frame_names_next_window(struct frame_names *names);

/* The same number for the same arguments, or NO_FUNCTION if the table is full. Any bytes will do;
 * long texts are cut. */
uint32_t frame_names_add(struct frame_names *names, const char *name, const char *file,
                         uint32_t start_line);

/* A number for a function whose name is not known yet, and the way to give it that of another. */
uint32_t frame_names_reserve(struct frame_names *names);
void frame_names_fill(struct frame_names *names, uint32_t reserved, uint32_t function);

/* Line 0 is unknown. NO_FUNCTION gives a frame that says only which runtime it is of. */
static inline struct frame named_frame(enum runtime_id runtime, uint32_t function, uint32_t line)
{
    return (struct frame){(uint64_t)(function + 1) << LINE_BITS | (line > MAX_LINE ? 0 : line),
                          FIRST_RUNTIME_FILE + runtime};
}

/* The name of their mapping in a profile; NULL unless frames of this file are named ones. */
const char *named_mapping(uint32_t file);

/* These two take a named frame's address. The first returns NULL if it has no name. */
const struct named_function *frame_names_get(const struct frame_names *names, uint64_t address);

static inline uint32_t named_frame_line(uint64_t address)
{
    return address & MAX_LINE;
}
