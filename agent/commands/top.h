#pragma once

#include "agent/settings/settings.h"

/* Takes over the settings. */
int command_top(struct settings *settings);
