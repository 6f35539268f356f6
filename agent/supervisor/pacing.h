/* Between windows: measures what oldflame costs, and sets the pace of the next. */
#pragma once

#include "agent/supervisor/capture.h"

struct pacing {
    struct budget budget;
    int64_t cpu_ns, read_at; /* of all our processes, at the last review; 0 before the first */
};

/* At the end of a window, before the cut. True if the events must be opened anew. */
bool pacing_review(struct pacing *pacing, const struct capture *capture);
/* The CPU time of this capture's sampler and opener so far. */
int64_t pacing_cpu_of(const struct capture *capture);
/* Their memory and ours, without the rings. */
int64_t pacing_memory_of(const struct capture *capture);
