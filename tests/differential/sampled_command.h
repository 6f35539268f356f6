/* Samples a command and its children, and follows their mappings as the sampler does. */
#pragma once

#include "agent/tracking/tracker.h"

/* A sample of 64-bit code, whose task the tracker's unwinder sees. */
struct command_sample {
    const struct perf_record *record;
    struct walk_position start;
    struct memory stack;
};

struct sample_visitor {
    void *context;
    void (*take)(void *context, struct tracker *tracker, const struct command_sample *sample);
    /* May be NULL. */
    void (*note_change)(void *context, pid_t pid);
};

/* Returns once the command has ended, with how many samples had no such stack. Exits on failure. */
uint64_t sample_command(char **words, struct sample_visitor visitor);
