/* The files of page/, which embed.sh turns into C. */
#pragma once

extern const char page_markup[], page_style[], page_script[];
