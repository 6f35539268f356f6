/* oldflame report */
#pragma once

#include "agent/settings/settings.h"

/* Takes over the settings, and returns the exit status. */
int command_report(struct settings *settings);
