/* The executable mappings of a process. A fork shares them until either side maps something. */
#pragma once

#include "agent/tracking/modules.h"

/* A file whose code a mapping may be a copy of. */
struct text_origin {
    struct file_note *file; /* NULL if there is none, or no longer any doubt */
    uint64_t base;          /* the address of one of its segments, less that one's offset */
    int64_t mapped_at;
};

struct mapping {
    struct code_range code; /* beyond its bounds, valid only if `epoch` is the tracker's */
    uint64_t offset;
    struct file_note *file; /* NULL for generated code */
    int64_t mapped_at;      /* Unix time */
    struct text_origin origin;
    uint32_t epoch;
};

struct address_space {
    struct {
        struct mapping *items;
        size_t count;
    } mappings;           /* ascending and apart */
    struct mapping *room; /* they lie within it, and can grow at either end */
    size_t capacity;
    uint32_t users;
    uint32_t files_mapped; /* rises with each mapping of a file */
    uint32_t marked_in;    /* the epoch of the last sweep */
    bool is_complete;      /* we saw it from exec on, or have read /proc */
    int64_t read_at;       /* monotonic */
};

struct address_space *address_space_create(bool is_complete);
struct address_space *address_space_share(struct address_space *space);
void address_space_release(struct address_space *space);
/* Returns a space that only the caller uses, in exchange for this one. */
struct address_space *address_space_unshare(struct address_space *space);

/* Replaces whatever it overlaps. */
void address_space_map(struct address_space *space, struct mapping mapping);
/* Adds only the parts that overlap nothing. */
void address_space_fill(struct address_space *space, struct mapping mapping);
struct mapping *address_space_find(const struct address_space *space, uint64_t address);
/* The first that overlaps these addresses, or NULL. */
struct mapping *address_space_first_in(const struct address_space *space, uint64_t start,
                                       uint64_t end);
