/* Puts in the outbox the symbols of files whose frames a server is to name. */
#pragma once

#include "agent/naming/subject.h"

bool upload_is_on(const struct naming *naming);
void upload_unnamed_files(struct naming *naming, const struct profile *profile,
                          const struct naming_files *files);
