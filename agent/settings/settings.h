/* All settings of one invocation: flags beat the environment, which beats the config file. */
#pragma once

#include "agent/capture/budget.h"
#include "agent/capture/settings.h"
#include "agent/capture/trigger_rules.h"
#include "agent/labels/labels.h"
#include "agent/metrics/metrics.h"
#include "agent/report/settings.h"
#include "agent/settings/sources.h"
#include "agent/shipping/settings.h"
#include "agent/symbolizer/settings.h"
#include "compat/clock.h"

#define DEFAULT_DEADLINE (300 * NS_PER_SECOND)

struct general_settings {
    const char *output, *state_dir, *user, *config;
    bool is_verbose, wants_json;
};

struct settings {
    unsigned command;          /* its bit, or several for `oldflame config` */
    const struct flags *flags; /* borrowed */
    char *const *operands;     /* ends with NULL */
    given_list from_files;     /* and from the environment */

    struct general_settings general;
    struct capture_settings capture;
    struct budget_settings budget;
    struct trigger_settings triggers;
    struct label_settings labels;
    struct symbolizer_settings symbolizer;
    struct shipping_settings shipping;
    struct metrics_settings agent_metrics;
    struct report_settings report;
};

struct settings *settings_read(unsigned command, const struct flags *flags, struct error *error);
/* With the same flags, and the config file as it is now. */
struct settings *settings_read_again(const struct settings *settings, struct error *error);
void settings_destroy(struct settings *settings);

void settings_apply_log_level(const struct settings *settings);
/* As a config file, with each value's origin and without secrets. */
void settings_print(const struct settings *settings, struct buffer *out);
