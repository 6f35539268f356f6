#include "runtimes/dotnet/layout.h"

#include "compat/base.h"

/* clang-format off */
static const struct clr_layout layouts[] = {
    {6, 4, {40, 48, 48, 24}, {8, 1160}, {8, 32, 416}, 14, 24, 16, 0x10, {20, 0}, 0},
    {7, 8, {40, 48, 48, 24}, {256, 1184}, {16, 40, 432}, 13, 24, 16, 0x10, {32, 8}, 0},
    {8, 8, {16, 40, 32, 0}, {264, 1152}, {16, 40, 448}, 12, 24, 16, 0x10, {32, 8}, 0},
    {9, 8, {16, 40, 32, 0}, {264, 984}, {16, 40, 448}, 12, 32, 8, 0, {32, 8}, 0},
    {10, 8, {16, 40, 32, 0}, {192, 704}, {16, 40, 376}, 12, 32, 8, 0, {40, 16}, 1},
};
/* clang-format on */

const struct clr_layout *clr_layout_of(unsigned major)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].major == major)
            return &layouts[i];
    return NULL;
}
