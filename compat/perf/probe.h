/* Finds out what this kernel's perf events can do for this user, by asking it. */
#pragma once

#include <sys/types.h>

#include "compat/error.h"
#include "compat/perf/abi.h"

/* perf_event_open, or a stand-in for another kernel. */
typedef int perf_opener(const struct perf_event_attr *attr, pid_t pid, int cpu,
                        unsigned long flags);
perf_opener perf_open;

/* Whether such an event can be opened on the calling thread. */
bool perf_accepts(perf_opener *open_event, const struct perf_event_attr *attr);
/* Takes out of `attr` what the kernel refuses. Fails if it refuses even the least event. */
bool perf_probe(perf_opener *open_event, struct perf_event_attr *attr, struct error *error);

/* kernel.perf_event_paranoid. */
long perf_paranoia(void);
/* Explains a refusal with this errno. */
void perf_explain(int cause, bool is_cpu_wide, struct error *error);
