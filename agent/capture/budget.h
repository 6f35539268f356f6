/* --max-cpu and --max-memory: how far `run` holds back, judged by what each window cost. */
#pragma once

#include "agent/options/option.h"

/* 0 where there is no budget. */
struct budget_settings {
    double cpu_share; /* of one core */
    int64_t memory;
};

extern const struct option_group budget_options;

struct pace {
    int64_t frequency;
    int64_t ring_memory; /* of all CPUs; the stack copy shrinks with it */
};

struct window_cost {
    struct pace pace, full_pace; /* as it was, and as it would be with no budget */
    int64_t rings;
    double cpu_share;
    int64_t other_memory; /* beside the rings */
};

struct budget {
    struct pace limit;
    int calm_windows;
};

enum budget_step {
    BUDGET_KEPT,
    BUDGET_RATE_FOR_CPU,
    BUDGET_RATE_FOR_MEMORY,
    BUDGET_RINGS_FOR_MEMORY,
    BUDGET_RECOVERED,
    BUDGET_OUT_OF_REACH, /* over it, with nothing left to lower */
};

struct budget budget_start(const struct budget_settings *settings);
/* Changes budget->limit, unless the step is BUDGET_KEPT or BUDGET_OUT_OF_REACH. */
enum budget_step budget_review(struct budget *budget, const struct budget_settings *settings,
                               const struct window_cost *cost);
