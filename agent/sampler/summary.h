/* What a person at a terminal is told about a capture. */
#pragma once

#include "agent/sampler/window.h"
#include "compat/buffer.h"

/* Why walks stopped short, by the file that they stopped in. */
void describe_walk_ends(const struct window *window, const struct modules *modules,
                        struct buffer *out);

/* Prints to stderr, with `details` at the end. `target_cpu_ns` is 0 if unknown. */
void print_summary(const struct profile *profile, const struct tally *tally, int64_t target_cpu_ns,
                   const struct buffer *details);
