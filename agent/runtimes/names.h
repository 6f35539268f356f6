/* Frames that a runtime has named. Their address holds a function's number and a line. */
#pragma once

#include "agent/tracking/modules.h"
#include "export/profile.h"

#define NO_FUNCTION UINT32_MAX
#define LINE_BITS 24
#define MAX_LINE ((1U << LINE_BITS) - 1)

/* A zeroed table is ready. */
struct frame_names {
    ARRAY(struct profile_function) functions; /* their text is in `strings` */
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

/* `kind` is FILE_JVM, FILE_CPYTHON or FILE_JIT. Line 0 is unknown. NO_FUNCTION gives a frame that
 * says only what kind it is. */
static inline struct frame named_frame(uint32_t kind, uint32_t function, uint32_t line)
{
    return (struct frame){(uint64_t)(function + 1) << LINE_BITS | (line > MAX_LINE ? 0 : line),
                          kind};
}

/* NULL unless frames of this file are named ones. */
const char *named_mapping(uint32_t file);
/* Gives a location the line of the named frame that has this address. */
void frame_names_locate(const struct frame_names *names, uint64_t address, struct profile *profile,
                        uint32_t location);
