/* Holds an event that records every switch or page fault to a share of the host's time. Past that
 * share it runs in slices of a few milliseconds, with pauses between. */
#pragma once

#include "agent/sampler/recorder.h"

struct backoff {
    struct recorder *recorder;
    double share; /* of one core */
    int64_t allowance, paced_at;
    int64_t slice;     /* the planned length of the present or coming one */
    bool is_paused;    /* as last asked for */
    struct pause last; /* as the supervisor has carried it out */
};

void backoff_init(struct backoff *backoff, struct recorder *recorder);

/* `time` is what something cost the target and us. */
static inline void backoff_spend(struct backoff *backoff, int64_t time)
{
    backoff->allowance -= time;
}

/* Call after each drain. Returns whether a slice has just ended. */
bool backoff_pace(struct backoff *backoff);
int64_t backoff_next_drain(const struct backoff *backoff);

/* These take monotonic times. */
bool backoff_was_paused_at(struct backoff *backoff, int64_t time);
bool backoff_has_paused_since(const struct backoff *backoff, int64_t time);
/* A slice stands for the pause before it too. This stretches it over both. */
int64_t backoff_stretch(const struct backoff *backoff, int64_t time);
