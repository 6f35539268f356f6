/* Where each version of CoreCLR keeps what we read, on x86-64. Source files that this folder cites
 * are those of dotnet/runtime, under src/coreclr. */
#pragma once

#include <stdint.h>

/* The same from .NET 6 on. */
enum {
    CLR_SECTION_BEGIN = 0,
    CLR_SECTION_END = 8,
    CLR_SECTION_SIZE = 56,
    CLR_SECTION_COLLECTIBLE = 1,
    CLR_SECTION_CODE_HEAP = 2,
    CLR_HEAP_MAP_BASE = 32,
    CLR_HEAP_NIBBLE_MAP = 40,
    CLR_CODE_DEBUG_INFO = 0,
    CLR_CODE_METHOD = 24,
    CLR_CODE_FUNCTION_COUNT = 32,
    CLR_CODE_FUNCTIONS = 36,
    CLR_METHOD_CHUNK_INDEX = 2,
    CLR_METHOD_FLAGS = 6,
    CLR_CHUNK_TOKEN_RANGE = 18,
    CLR_CHUNK_SIZE = 24,
    CLR_TYPE_FLAGS2 = 8,
    CLR_TYPE_VIRTUALS = 12,
    CLR_TYPE_MODULE = 24,
    CLR_TYPE_CANONICAL = 40,
    CLR_TYPE_SIZE = 64,
};

struct clr_layout {
    uint16_t major;
    uint16_t dac_entry_size; /* 4 where g_dacTable holds offsets */
    struct {
        uint16_t flags, heap, module;
        uint16_t next; /* 0 where sections are in a RangeSectionMap */
    } section;
    struct {
        uint16_t simple_name, ready_to_run_info;
    } module;
    struct {
        uint16_t header, composite, entry_point_buckets;
    } ready_to_run;
    uint16_t token_remainder_bits, dynamic_method_name;
    uint16_t type_rid_shift;       /* in a MethodTable's second flags */
    uint16_t module_override_flag; /* there too; 0 where a MethodTable has its own module */
    struct {
        uint16_t size, local_count;
    } patchpoints;
    uint16_t has_packed_bounds;
};

/* NULL for a version that we do not know. */
const struct clr_layout *clr_layout_of(unsigned major);
