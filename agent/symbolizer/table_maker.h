/* Makes a binary's missing tables in a capped child. */
#pragma once

#include "agent/symbolizer/binary.h"

/* Makes either the symbols or the details, whichever `missing` starts with. A table that is past
 * the caps is stored as failed, so that later windows do not pay for it again. Returns false if
 * trying again in this window would be no use. */
bool make_tables(struct binary *binary, int64_t deadline, struct symbolizer_tally *tally);
/* For details that no profile needs yet, so a failure is neither counted nor stored. */
void make_tables_ahead(struct binary *binary);
