/* `oldflame record`: one capture. */
#pragma once

#include "agent/settings/settings.h"

/* Takes over the settings, and returns the exit status. */
int command_record(struct settings *settings);
