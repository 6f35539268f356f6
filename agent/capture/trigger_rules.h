/* --trigger: when `run` takes a fast capture. */
#pragma once

#include "agent/labels/labels.h"

#define MAX_TRIGGERS 16

enum trigger_metric {
    TRIGGER_CPU,           /* in % of all CPUs, or for a service in % of one */
    TRIGGER_IOWAIT,        /* in % of all CPUs */
    TRIGGER_LOAD,          /* over one minute */
    TRIGGER_MEMORY,        /* in bytes */
    TRIGGER_MEMORY_GROWTH, /* the same, within `period` */
    TRIGGER_SIGNAL,
};

struct trigger_rule {
    char text[LABEL_VALUE_SIZE];    /* as the user wrote it */
    char service[LABEL_VALUE_SIZE]; /* a pattern, or "" for the host */
    enum trigger_metric metric;
    double threshold;
    int64_t period; /* for which it must hold */
    int signal;
};

struct trigger_rules {
    struct trigger_rule items[MAX_TRIGGERS];
    size_t count;
};

struct trigger_settings {
    struct trigger_rules rules;
    int64_t duration, cooldown, frequency;
};

extern const struct option_group trigger_options;

bool trigger_rule_parse(const char *text, struct trigger_rule *rule, struct error *error);
