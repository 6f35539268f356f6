/* Lists of KEY=VALUE in one option's value: team=db, env="a b" zone = eu */
#pragma once

#include "compat/error.h"

/* Cuts the next pair off `*rest`, in place, and takes the quotes off its value. A value without
 * quotes runs up to the next KEY= (or KEY!=, whose key then ends in '!') that follows a comma or a
 * blank. What could be read in two ways is refused. */
bool cut_key_and_value(char **rest, const char **key, const char **value, struct error *error);
