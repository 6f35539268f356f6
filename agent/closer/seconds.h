/* From the seconds of a window's counts to those of a profile's samples. */
#pragma once

#include "agent/window/window.h"
#include "export/profile.h"

/* `profile` has its times, and a sample for each count but those of STACK_MAYBE_IDLE. */
void convert_seconds(const struct window *window, struct profile *profile);
/* Once the profile has its names: keeps the seconds to a small part of its size. */
void bound_seconds(struct profile *profile);
