#include "runtimes/php/layout.h"

#include "compat/base.h"

/* clang-format off */
static const struct php_layout layouts[] = {
    {7, 3, 488, 48, 17, 60, 64, 96, 128, 136, 64, 160},
    {7, 4, 488, 48, 17, 60, 64, 104, 136, 144, 64, 160},
    {8, 0, 488, 48, 17, 68, 72, 112, 144, 152, 56, 152},
    {8, 1, 488, 48, 17, 68, 72, 112, 144, 152, 56, 152},
    {8, 2, 488, 48, 17, 80, 88, 120, 152, 160, 56, 152},
    {8, 3, 488, 48, 17, 76, 80, 112, 144, 152, 56, 152},
    {8, 4, 488, 48, 17, 96, 104, 136, 168, 176, 56, 152},
    {8, 5, 512, 48, 17, 96, 104, 136, 168, 176, 56, 152},
};
/* clang-format on */

const struct php_layout *php_layout_of(unsigned major, unsigned minor)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].major == major && layouts[i].minor == minor)
            return &layouts[i];
    return NULL;
}
