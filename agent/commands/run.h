/* `oldflame run`: window after window, until stopped. */
#pragma once

#include "agent/settings/settings.h"

/* Takes over the settings, and returns the exit status. */
int command_run(struct settings *settings);
