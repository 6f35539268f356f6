/* Tells from the names in a wait's stack what it was for. */
#pragma once

#include "export/profile.h"

/* Gives each sample whose state is "waiting" a LABEL_WAIT, or the state "preempted" where the
 * kernel did not say so itself, as on RHEL 7. */
void label_waits(struct profile *profile);
