/* This process's capabilities, without libcap. */
#pragma once

#include <linux/capability.h>

#include "compat/base.h"

bool has_capability(int number);
/* For good, the ambient ones too. */
bool capabilities_drop(void);
/* Puts them out of effect, or back. */
bool capabilities_suspend(bool is_suspended);
