/* Gives different functions of one name the least that tells them apart: "scale(double)",
 * "init (a.c)", "init (net/util.c)", "run (jobs.py:40)", "main (nginx)". */
#pragma once

#include "export/report/variants.h"

/* Sets `shown_name` in each of the leaders, which have one name. */
void qualify_names(struct variants *variants, struct variant **leaders, size_t count);
/* Whether `shown`, a name with a qualifier in it, could be given to this function. */
bool is_qualified_name_of(const char *shown, const struct profile *profile, uint32_t location,
                          const struct profile_function *function);
