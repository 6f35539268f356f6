/* What a person at a terminal is told about a capture. */
#pragma once

#include "agent/window/window.h"
#include "compat/buffer.h"

/* Why walks stopped short, by the file that they stopped in. */
void describe_walk_ends(const struct window *window, const struct modules *modules,
                        struct buffer *out);

/* Prints to stderr, with `details` at the end. */
void print_summary(const struct profile *profile, const struct tally *tally,
                   const struct buffer *details);
