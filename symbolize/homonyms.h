/* Tells apart the functions of one file that have the same symbol name, such as C's statics. */
#pragma once

#include "symbolize/symbols.h"

/* Sets `qualifier` in those symbols of a settled list: the source file or kernel module, "global",
 * or if that is not enough, with "#N" after it, by address. A function's clones get its own. */
void qualify_homonyms(struct symbol_list *list);
