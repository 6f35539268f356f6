/* From records to counted stacks: the path that every sample takes. */
#pragma once

#include "agent/sampler/deep.h"
#include "agent/sampler/job.h"
#include "agent/sampler/runtime_host.h"
#include "agent/sampler/waits.h"
#include "agent/spans/spans.h"

struct intake {
    struct rings rings;
    struct tracker tracker;
    struct runtime_host runtimes;
    struct describer describer;
    struct spans spans;
    struct window window;
    struct deep *deep;
    struct waits *waits; /* NULL but for --event off-cpu */
    struct progress *progress;
    struct register_quirks quirks;
    bool sees_whole_host;
    int64_t next_census; /* monotonic */
    size_t swept_at;     /* how many files were left by the last sweep */
    struct walk walk;
};

/* The caller adds the rings. */
struct intake *intake_create(const struct sampler_job *job, struct access *access);
void intake_destroy(struct intake *intake);

/* Returns the most bytes that one ring held. */
uint64_t intake_drain(struct intake *intake);
/* Counts all that was held back, before the window closes. */
void intake_settle(struct intake *intake);
/* Forgets the window that was just closed, and what only it needed. */
void intake_next_window(struct intake *intake);
