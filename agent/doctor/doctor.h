#pragma once

#include "agent/settings/sources.h"

/* Reads the settings itself, since a fault in them is one more finding. */
int command_doctor(const struct flags *flags);
