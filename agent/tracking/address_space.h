/* The executable mappings of a process. A fork shares them until either side maps something. */
#pragma once

#include "agent/tracking/modules.h"

/* A file whose code a mapping may be a copy of. */
struct text_origin {
    struct file_note *file; /* NULL if there is none, or no longer any doubt */
    uint64_t base;          /* the address of one of its segments, less that one's offset */
    int64_t mapped_at;
};

/* Kept apart, because most of a process's mappings are never sampled and have no origin. */
struct mapping_detail {
    struct text_origin origin;
    struct code_range code; /* valid only if `epoch` is the tracker's */
    uint32_t epoch;
};

struct mapping {
    uint64_t start, end, offset;
    struct file_note *file;        /* NULL for generated code */
    int64_t mapped_at;             /* Unix time */
    struct mapping_detail *detail; /* or NULL. A space makes and frees its own copy. */
};

static inline struct text_origin mapping_origin(const struct mapping *mapping)
{
    return mapping->detail ? mapping->detail->origin : (struct text_origin){0};
}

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
