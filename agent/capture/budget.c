#include "agent/capture/budget.h"

#include <string.h>

#include "agent/capture/sizing.h"

/* A step aims at this much of a budget, so that the next window's noise does not undo it. */
#define AIM 0.8
/* Still holds a copy of 20 KiB at the default rate. */
#define USEFUL_RING_SIZE ((int64_t)(128 * KIB))

enum {
    CALM_WINDOWS_BEFORE_RECOVERY = 3,
    MOST_GROWTH = 4
};

static bool parse_percent(const struct option_row *row, const char *text, void *field,
                          struct error *error)
{
    (void)row;
    char *end;
    double percent = strtod(text, &end);
    end += strspn(end, " ");
    if (end[*end == '%'] || !(percent >= 0.01 && percent <= 100))
        return FAIL(error, "'%s' will not do; give a share of one core, from 0.01%% to 100%%",
                    text);
    *(double *)field = percent / 100;
    return true;
}

static const struct option_row rows[] = {
    {.name = "max-cpu",
     .value_name = "PERCENT",
     .commands = FOR_RUN,
     .parse = parse_percent,
     .offset = offsetof(struct budget_settings, cpu_share),
     .help = "lower the rate while all of oldflame's processes together use more than this share "
             "of one core"},
    {.name = "max-memory",
     .value_name = "SIZE",
     .commands = FOR_RUN,
     .parse = parse_size,
     .offset = offsetof(struct budget_settings, memory),
     .least = 8 * MIB,
     .most = 65536 * MIB,
     .help = "shrink the rings and the stack copy, then lower the rate, while the rings and the "
             "processes that stay between windows hold more than this"},
};

const struct option_group budget_options = {"Budgets", rows, COUNT_OF(rows)};

struct budget budget_start(const struct budget_settings *settings)
{
    return (struct budget){{INT64_MAX, settings->memory ? settings->memory / 2 : INT64_MAX}};
}

static bool lower_rate(struct budget *budget, const struct window_cost *cost, double factor)
{
    if (cost->pace.frequency == 1)
        return false;
    budget->limit.frequency = MAX((int64_t)((double)cost->pace.frequency * factor), 1);
    return true;
}

static bool shrink_rings(struct budget *budget, const struct window_cost *cost, int64_t room,
                         int64_t least_each)
{
    int64_t least = least_each * cost->rings;
    if (cost->pace.ring_memory <= least)
        return false;
    budget->limit.ring_memory = MAX(MIN(cost->pace.ring_memory / 2, room), least);
    return true;
}

static enum budget_step save_memory(struct budget *budget, int64_t most,
                                    const struct window_cost *cost)
{
    int64_t room = most - cost->other_memory;
    if (shrink_rings(budget, cost, room, USEFUL_RING_SIZE))
        return BUDGET_RINGS_FOR_MEMORY;
    /* Fewer samples mean fewer distinct stacks, files and rules. */
    if (lower_rate(budget, cost, 0.5))
        return BUDGET_RATE_FOR_MEMORY;
    return shrink_rings(budget, cost, room, (int64_t)least_ring_size()) ? BUDGET_RINGS_FOR_MEMORY
                                                                        : BUDGET_OUT_OF_REACH;
}

/* Part of the CPU time is the same at any rate, so growing in proportion stays within the aim. */
static struct pace affordable(const struct budget *budget, const struct budget_settings *settings,
                              const struct window_cost *cost)
{
    struct pace next = budget->limit;
    double memory = (double)(cost->other_memory + cost->pace.ring_memory);
    double spare = settings->memory ? AIM * (double)settings->memory - memory : (double)INT64_MAX;
    double growth = settings->memory ? 2 : MOST_GROWTH;
    if (settings->cpu_share && cost->cpu_share * growth > AIM * settings->cpu_share)
        growth = AIM * settings->cpu_share / cost->cpu_share;
    int64_t frequency = (int64_t)((double)cost->pace.frequency * growth);
    int64_t doubled = 2 * cost->pace.ring_memory;
    /* A step costs the sampler its caches, so a small one is taken only if it is the last. */
    bool is_worthwhile = frequency >= cost->full_pace.frequency ||
                         frequency > cost->pace.frequency + cost->pace.frequency / 4;
    if (spare > 0 && next.frequency < cost->full_pace.frequency && is_worthwhile)
        next.frequency = frequency < cost->full_pace.frequency ? frequency : INT64_MAX;
    else if (spare > (double)cost->pace.ring_memory && next.ring_memory < doubled &&
             doubled <= cost->full_pace.ring_memory)
        next.ring_memory = doubled;
    return next;
}

enum budget_step budget_review(struct budget *budget, const struct budget_settings *settings,
                               const struct window_cost *cost)
{
    int calm_windows = budget->calm_windows;
    budget->calm_windows = 0;
    bool is_over_cpu = settings->cpu_share && cost->cpu_share > settings->cpu_share;
    if (is_over_cpu && lower_rate(budget, cost, AIM * settings->cpu_share / cost->cpu_share))
        return BUDGET_RATE_FOR_CPU;
    if (settings->memory && cost->other_memory + cost->pace.ring_memory > settings->memory)
        return save_memory(budget, settings->memory, cost);
    if (is_over_cpu)
        return BUDGET_OUT_OF_REACH;
    struct pace next = affordable(budget, settings, cost);
    if (memcmp(&next, &budget->limit, sizeof next) == 0)
        return BUDGET_KEPT;
    if (++calm_windows < CALM_WINDOWS_BEFORE_RECOVERY) {
        budget->calm_windows = calm_windows;
        return BUDGET_KEPT;
    }
    budget->limit = next;
    return BUDGET_RECOVERED;
}
