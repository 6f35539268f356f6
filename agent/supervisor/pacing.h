/* Between the windows of `run`: measures what oldflame costs, and sets the pace of the next. */
#pragma once

#include "agent/supervisor/supervisor.h"

/* At the end of a window, before the cut. True if the events must be opened anew. */
bool pacing_review(struct supervisor *supervisor);
