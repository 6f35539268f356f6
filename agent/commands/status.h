#pragma once

#include "agent/settings/settings.h"

/* Takes over the settings. */
int command_show_status(struct settings *settings);
