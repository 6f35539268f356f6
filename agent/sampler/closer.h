/* Turns a window into a named profile, and stores it. */
#pragma once

#include "agent/sampler/intake.h"

/* Uses up the intake's window, and reports on `channel`. */
void close_window(const struct sampler_job *job, struct intake *intake,
                  const struct cut_order *order, int channel);
