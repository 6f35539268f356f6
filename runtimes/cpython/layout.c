#include "runtimes/cpython/layout.h"

#include "compat/base.h"

/* clang-format off */
static const struct cpython_layout layouts[] = {
    {2, 7,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_UNSIGNED_PAIRS,
     {0, 8,  0,  16}, {24, 32, 120, 0},  {88,  80,  96, 104, 40, 32},  36, 0,  0},
    {3, 6,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_SIGNED_PAIRS,
     {8, 16, 0,  24}, {24, 32, 120, 0},  {104, 96,  36, 112, 48, 40},  32, 48, 72},
    {3, 7,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_SIGNED_PAIRS,
     {8, 16, 0,  24}, {24, 32, 104, 0},  {104, 96,  36, 112, 48, 40},  32, 48, 72},
    {3, 8,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_SIGNED_PAIRS,
     {8, 16, 0,  24}, {24, 32, 104, 0},  {112, 104, 40, 120, 56, 48},  32, 48, 72},
    {3, 9,  ENTRY_ALWAYS,  POSITION_IN_BYTES, LINES_SIGNED_PAIRS,
     {8, 16, 0,  24}, {24, 32, 104, 0},  {112, 104, 40, 120, 56, 48},  32, 48, 72},
    {3, 10, ENTRY_ALWAYS,  POSITION_IN_WORDS, LINES_RANGES,
     {8, 16, 0,  24}, {24, 32, 96,  0},  {112, 104, 40, 120, 56, 48},  32, 48, 72},
    {3, 11, ENTRY_FLAGGED, POSITION_POINTER,  LINES_LOCATIONS,
     {8, 16, 56, 8},  {48, 32, 56,  68}, {128, 112, 72, 136, 24, 184}, 32, 48, 72},
    {3, 12, ENTRY_SHIM,    POSITION_POINTER,  LINES_LOCATIONS,
     {8, 16, 56, 0},  {8,  0,  56,  70}, {128, 112, 68, 136, 24, 192}, 32, 40, 56},
    {3, 13, ENTRY_SHIM,    POSITION_POINTER,  LINES_LOCATIONS,
     {8, 16, 0,  72}, {8,  0,  56,  70}, {128, 112, 68, 136, 24, 200}, 32, 40, 56},
};
/* clang-format on */

const struct cpython_layout *cpython_layout_of(unsigned major, unsigned minor)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].major == major && layouts[i].minor == minor)
            return &layouts[i];
    return NULL;
}
