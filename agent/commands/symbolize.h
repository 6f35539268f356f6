/* `oldflame symbolize`: adds names to a profile that was captured without them. */
#pragma once

#include "agent/privilege/state.h"
#include "agent/symbolizer/settings.h"

/* With `output` NULL the input is replaced; "-" is stdin or stdout. Returns the exit status. */
int command_symbolize(const struct symbolizer_settings *settings, const struct state *state,
                      const char *input, const char *output);
