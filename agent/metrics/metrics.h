/* oldflame's own metrics, as a file for node_exporter's textfile collector. Counters add up in
 * the state directory, so they carry on across cron runs, restarts and flushes. */
#pragma once

#include "agent/labels/labels.h"
#include "agent/metrics/tally.h"
#include "agent/shipping/outbox.h"
#include "export/frame_kind.h"

#define MAX_METRICS_SERVICES 32

struct metrics_settings {
    const char *metrics_file;
};

extern const struct option_group metrics_options;

/* The busiest services of a window, by the kind of each sample's innermost frame. */
struct window_metrics {
    struct service_samples {
        char name[LABEL_VALUE_SIZE];
        uint64_t samples[FRAME_KIND_COUNT];
    } services[MAX_METRICS_SERVICES];
    /* Of the process that measured, with its children. */
    pid_t pid, parent;
    uint64_t cpu_ns, peak_memory;
};

void window_metrics_measure(const struct profile *profile, struct window_metrics *out);

struct agent_metrics;

/* The arguments outlive it. With no metrics file set, all calls on it do nothing. */
struct agent_metrics *agent_metrics_create(const struct metrics_settings *settings,
                                           const struct state *state, struct outbox *outbox,
                                           struct error *error);
/* What was added since the last agent_metrics_write is lost. */
void agent_metrics_destroy(struct agent_metrics *agent_metrics);

/* `window` is NULL for one that was lost, and need not be trusted. */
void agent_metrics_add_window(struct agent_metrics *agent_metrics, const struct tally *tally,
                              const struct window_metrics *window);
/* Adds to the counter oldflame_NAME_total. `label` may be NULL. */
void agent_metrics_count(struct agent_metrics *agent_metrics, const char *name, const char *help,
                         const char *label, const char *value, uint64_t amount);
/* `sampler` is 0 if there is none. */
void agent_metrics_write(struct agent_metrics *agent_metrics, pid_t sampler);
