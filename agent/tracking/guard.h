/* Survives the faults that a mapped file causes, and no others. */
#pragma once

#include "agent/tracking/tracker.h"

/* Puts a handler of SIGBUS and SIGSEGV in front of the present ones. */
void guard_install(void);

/* Runs work that reads mapped files. If one is cut short or leads libdw astray, that file is set
 * aside and the result is false. */
bool tracker_guard(struct tracker *tracker, void (*work)(void *), void *argument);
