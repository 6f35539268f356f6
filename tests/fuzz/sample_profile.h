/* A profile to make seeds from. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* Appends a pprof with a little of everything that ours hold. */
void append_sample_profile(bool is_packed, struct buffer *out);
