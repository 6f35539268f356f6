/* oldflame's own metrics, as a file for node_exporter's textfile collector. Counters add up in
 * the state directory, so they carry on across cron runs, restarts and flushes. */
#pragma once

#include "agent/labels/labels.h"
#include "agent/metrics/tally.h"
#include "agent/shipping/outbox.h"
#include "export/frame_kind.h"

#define MAX_HEALTH_SERVICES 32

struct health_settings {
    const char *metrics_file;
};

extern const struct option_group health_options;

/* The busiest services of a window, by the kind of each sample's innermost frame. */
struct window_health {
    struct service_health {
        char name[LABEL_VALUE_SIZE];
        uint64_t samples[FRAME_KIND_COUNT];
    } services[MAX_HEALTH_SERVICES];
    /* Of the process that measured, with its children. */
    pid_t pid, parent;
    uint64_t cpu_ns, peak_memory;
};

void health_measure(const struct profile *profile, struct window_health *out);

struct health;

/* The arguments outlive it. With no metrics file set, all calls on it do nothing. */
struct health *health_create(const struct health_settings *settings, const struct state *state,
                             struct outbox *outbox, struct error *error);
/* What was added since the last health_write is lost. */
void health_destroy(struct health *health);

/* `window` is NULL for one that was lost, and need not be trusted. */
void health_add_window(struct health *health, const struct tally *tally,
                       const struct window_health *window);
/* Adds to the counter oldflame_NAME_total. `label` may be NULL. */
void health_count(struct health *health, const char *name, const char *help, const char *label,
                  const char *value, uint64_t amount);
/* `sampler` is 0 if there is none. */
void health_write(struct health *health, pid_t sampler);
