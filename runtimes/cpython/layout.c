#include "runtimes/cpython/layout.h"

#include <string.h>

#include "compat/base.h"

/* clang-format off */
static const struct cpython_layout layouts[] = {
    {2, 6,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_UNSIGNED_PAIRS,
     {0, 8,  0,  16}, {24, 32, 120, 0,  48}, {88,  80,  96, 104, 40, 32},  36, 0,  0,  16},
    {2, 7,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_UNSIGNED_PAIRS,
     {0, 8,  0,  16}, {24, 32, 120, 0,  48}, {88,  80,  96, 104, 40, 32},  36, 0,  0,  16},
    {3, 6,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_SIGNED_PAIRS,
     {8, 16, 0,  24}, {24, 32, 120, 0,  48}, {104, 96,  36, 112, 48, 40},  32, 48, 72, 16},
    {3, 7,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_SIGNED_PAIRS,
     {8, 16, 0,  24}, {24, 32, 104, 0,  48}, {104, 96,  36, 112, 48, 40},  32, 48, 72, 16},
    {3, 8,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_SIGNED_PAIRS,
     {8, 16, 0,  24}, {24, 32, 104, 0,  48}, {112, 104, 40, 120, 56, 48},  32, 48, 72, 16},
    {3, 9,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_SIGNED_PAIRS,
     {8, 16, 0,  24}, {24, 32, 104, 0,  48}, {112, 104, 40, 120, 56, 48},  32, 48, 72, 16},
    {3, 10, ENTRY_ALWAYS,  POSITION_IN_WORDS, LINES_RANGES,
     {8, 16, 0,  24}, {24, 32, 96,  0,  48}, {112, 104, 40, 120, 56, 48},  32, 48, 72, 16},
    {3, 11, ENTRY_FLAGGED, POSITION_POINTER,  LINES_LOCATIONS,
     {8, 16, 56, 8},  {48, 32, 56,  68, 8},  {128, 112, 72, 136, 24, 184}, 32, 48, 72, 16},
    {3, 12, ENTRY_SHIM,    POSITION_POINTER,  LINES_LOCATIONS,
     {8, 16, 56, 0},  {8,  0,  56,  70, 24}, {128, 112, 68, 136, 24, 192}, 32, 40, 56, 16},
};
/* clang-format on */

const struct cpython_layout *cpython_layout_of(unsigned major, unsigned minor)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].major == major && layouts[i].minor == minor)
            return &layouts[i];
    return NULL;
}

/* The table has a block for each structure: its size, then offsets. Each version adds blocks, and
 * fields at their ends, so the blocks are known by how they begin. */

/* size, prev, next, interp, current_frame */
static bool is_thread_block(const uint64_t *at)
{
    return at[1] == 0 && at[2] == 8 && at[3] == 16 && at[4] > 16 && at[4] < at[0];
}

/* size, previous, executable, instr_ptr, localsplus, owner, stackpointer, tlbc_index */
static bool is_frame_block(const uint64_t *at)
{
    return at[1] == 8 && at[2] == 0 && at[3] > 8 && at[3] < at[5] && at[5] < at[4] &&
           at[4] <= at[0];
}

/* size, filename, name, qualname, linetable, firstlineno, argcount, localsplusnames,
 * localspluskinds, co_code_adaptive, co_tlbc */
static bool is_code_block(const uint64_t *at)
{
    return at[2] == at[1] + 8 && at[3] == at[2] + 8 && at[4] > at[3] && at[5] < at[1] &&
           at[9] > at[4] && at[9] <= at[0];
}

/* size, ob_type; and of the next block size, tp_name */
static bool is_object_block(const uint64_t *at)
{
    return at[0] >= USUAL_OBJECT_HEAD && at[1] == at[0] - 8 && at[3] == at[0] + 8;
}

static const uint64_t *find_block(const uint64_t *words, const uint64_t *after,
                                  bool (*fits)(const uint64_t *))
{
    const size_t longest_block = 11;
    for (const uint64_t *at = after; at && at + longest_block < words + DEBUG_OFFSETS_WORDS; at++)
        if (fits(at))
            return at;
    return NULL;
}

bool cpython_layout_from_debug_offsets(const uint64_t words[DEBUG_OFFSETS_WORDS],
                                       struct cpython_layout *layout)
{
    const uint64_t *thread = find_block(words, words + 3, is_thread_block);
    const uint64_t *frame = find_block(words, thread, is_frame_block);
    const uint64_t *code = find_block(words, frame, is_code_block);
    const uint64_t *object = find_block(words, code ? code + 10 : NULL, is_object_block);
    if (memcmp(words, "xdebugpy", sizeof *words) != 0 || !code || !object ||
        MAX(MAX(thread[4], frame[4]), MAX(code[9], object[0] + 40)) > MAX_HEADER_SIZE)
        return false;
    const uint8_t head = (uint8_t)object[0];
    const uint8_t minor = (uint8_t)(words[1] >> 16);
    const bool has_tlbc = words[2] && minor >= 14;
    *layout = (struct cpython_layout){
        (uint8_t)(words[1] >> 24),
        minor,
        ENTRY_SHIM,
        POSITION_POINTER,
        LINES_LOCATIONS,
        .thread = {(uint8_t)thread[2], (uint8_t)thread[3], 0, (uint8_t)thread[4]},
        .frame = {(uint8_t)frame[1], (uint8_t)frame[2], (uint8_t)frame[3], (uint8_t)frame[5],
                  (uint8_t)(frame[1] + 16), has_tlbc ? (uint8_t)frame[7] : 0},
        .code = {(uint8_t)code[3], (uint8_t)code[1], (uint8_t)code[5], (uint8_t)code[4],
                 (uint8_t)(head + 8), (uint8_t)code[9], has_tlbc ? (uint8_t)code[10] : 0},
        .bytes_data = (uint8_t)(head + 16),
        .ascii_data = (uint8_t)(head + 24),
        .compact_data = (uint8_t)(head + 40),
        .object_head = head,
        .is_free_threaded = words[2] != 0,
    };
    return true;
}
