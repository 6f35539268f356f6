/* Between windows: measures what oldflame costs, and sets the pace of the next. */
#pragma once

#include "agent/supervisor/capture.h"

struct pacing {
    struct budget budget;
    int64_t cpu_ns, read_at; /* of all our processes, at the last review; 0 before the first */
    size_t shortened_copy;   /* of the stack, to suit the depths seen; else 0 */
    bool keeps_full_copy;    /* a stack has outgrown a shortened one */
};

/* Opens a capture at this pace. The other arguments are those of capture_open. */
struct capture *pacing_open_capture(const struct pacing *pacing, struct shared *shared,
                                    const struct capture_settings *settings, pid_t command,
                                    bool is_again, struct error *error);

/* At the end of a window, before the cut. True if the events must be opened anew. */
bool pacing_review(struct pacing *pacing, const struct capture *capture);
/* The CPU time of this capture's sampler and opener so far. */
int64_t pacing_cpu_of(const struct capture *capture);
/* Their memory and ours, without the rings. */
int64_t pacing_memory_of(const struct capture *capture);
