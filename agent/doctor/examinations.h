/* The doctor's examinations, in the order of doctor.c's list. None changes a setting of the host,
 * samples a process other than our own, or stores a profile. */
#pragma once

#include "agent/doctor/findings.h"
#include "agent/settings/settings.h"

typedef void examination(const struct settings *settings, finding_list *findings);

examination examine_target;
examination examine_sampling;
examination examine_other_events;
examination examine_workers;
examination examine_runtimes;
examination examine_storage;
examination examine_backends;
