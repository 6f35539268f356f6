/* A sorted table from ranges of ELF virtual addresses to frames, in the form in which it is cached
 * and read in place. Every block has a checksum that is verified on first use, so a lookup costs no
 * more than what it touches, and damage never yields a wrong name.
 *
 *     header | ranges | frames | strings | a CRC-32 for each block of those four
 */
#pragma once

#include "compat/base.h"

/* Raise it with any change to the layout, or to the names that a file gets. */
#define NAME_TABLE_VERSION 4
#define NAME_TABLE_MAGIC "oldfname"
#define NAME_TABLE_BLOCK 256

#define FRAME_NONE 0
/* The range has no name, and its `line` is a number whose meaning the table's maker chose. */
#define FRAME_NUMBER UINT32_MAX

/* It ends where the next one starts. The first starts at 0 and the last at UINT64_MAX. */
struct name_range {
    uint64_t start;
    uint32_t frame, line;
};

/* A function, as seen in one source file and inlined at one place. Text is an offset into the
 * strings, and 0 is "". Frames are numbered from 1, a caller before what is inlined into it. */
struct name_frame {
    uint32_t name, system_name, file, start_line;
    uint32_t caller, caller_line;
    /* From DWARF, the file of `start_line`. From symbols, a qualifier; see homonyms.h. */
    uint32_t defined_in;
};

/* For the table's user, to tell whether it still holds. */
struct name_table_origin {
    uint64_t made_for;   /* a hash of the file, or of the symbols that these details go with */
    uint64_t conditions; /* a hash of the debug files that were there, or of the caps that failed */
    int64_t made_at;
    uint32_t flags, debug_link, part_count, reserved;
};

struct name_table_header {
    char magic[8];
    uint32_t version, range_count, frame_count, strings_size;
    struct name_table_origin origin;
};

/* Offsets of the parts. */
struct name_table_layout {
    size_t ranges, frames, strings, checksums, end;
};

/* A zeroed one is closed. */
struct name_table {
    const char *bytes;
    struct name_table_header header;
    struct name_table_layout layout;
    uint8_t *verified; /* a bit for each block */
    bool is_damaged;   /* once set, every answer is empty */
};

struct name_table_layout name_table_layout(const struct name_table_header *header);
uint32_t name_table_checksum(const void *block);

/* The bytes, aligned to 8, must outlive the table. */
bool name_table_open(struct name_table *table, const void *bytes, size_t size);
void name_table_close(struct name_table *table);

struct name_range name_table_find(struct name_table *table, uint64_t elf_address);
/* Where the range at a position below range_count starts. It is not verified. */
uint64_t name_table_start(const struct name_table *table, uint32_t position);
struct name_frame name_table_frame(struct name_table *table, uint32_t frame);
const char *name_table_text(struct name_table *table, uint32_t offset);
