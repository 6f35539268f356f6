/* The resource that an OpenTelemetry SDK publishes in its process's memory (OTEP 4719). */
#pragma once

#include "agent/privilege/access.h"
#include "export/profile.h"

#define MAX_RESOURCE_ATTRIBUTES 32

/* A zeroed one has nothing, and is due for a look. */
struct process_context {
    char *service_name; /* or NULL */
    char *attributes;   /* lines of KEY=VALUE, or NULL */
    uint64_t address, published_at;
    int64_t next_look, interval;
    int64_t vain_search_at; /* or 0 */
    uint32_t samples_since_search;
};

/* Puts off the first look at a process that forked or made an exec at this monotonic time. */
void process_context_await(struct process_context *context, int64_t started_at);
/* For each sample of the process; it looks only when that is due. Returns whether the name or the
 * attributes may have changed. */
bool process_context_look(struct process_context *context, struct access *access, pid_t tid,
                          int64_t now);
/* Takes a ProcessContext message. A malformed one changes nothing. */
bool process_context_parse(struct process_context *context, const void *message, size_t size);
void process_context_forget(struct process_context *context);

/* Writes a label for each line of KEY=VALUE, and returns how many. */
size_t labels_of_lines(struct profile *profile, const char *prefix, const char *text,
                       struct profile_label *labels);
