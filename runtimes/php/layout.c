#include "runtimes/php/layout.h"

#include "compat/base.h"

/* clang-format off */
static const struct php_layout layouts[] = {
    {5, 4, 1152, 80, 0, 72, 64, 56, 144, 152, 48, 40, 0, 0, 40, 96},
    {7, 3, 488, 48, 17, 60, 64, 96, 128, 136, 32, 24, 64, 160, 0, 0},
    {7, 4, 488, 48, 17, 60, 64, 104, 136, 144, 32, 24, 64, 160, 0, 0},
    {8, 0, 488, 48, 17, 68, 72, 112, 144, 152, 32, 24, 56, 152, 0, 0},
    {8, 1, 488, 48, 17, 68, 72, 112, 144, 152, 32, 24, 56, 152, 0, 0},
    {8, 2, 488, 48, 17, 80, 88, 120, 152, 160, 32, 24, 56, 152, 0, 0},
    {8, 3, 488, 48, 17, 76, 80, 112, 144, 152, 32, 24, 56, 152, 0, 0},
    {8, 4, 488, 48, 17, 96, 104, 136, 168, 176, 32, 24, 56, 152, 0, 0},
    {8, 5, 512, 48, 17, 96, 104, 136, 168, 176, 32, 24, 56, 152, 0, 0},
};
/* clang-format on */

const struct php_layout *php_layout_of(unsigned major, unsigned minor)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].major == major && layouts[i].minor == minor)
            return &layouts[i];
    return NULL;
}
