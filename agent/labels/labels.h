/* Which processes are profiled, and the labels that their samples get. */
#pragma once

#include <sys/types.h>

#include "agent/options/option.h"
#include "export/profile.h"

/* Pyroscope takes 30 labels a series, ours among them. */
#define MAX_HOST_LABELS 18
#define MAX_PROCESS_RULES 64
#define LABEL_KEY_SIZE 64
#define LABEL_VALUE_SIZE 128
#define HOST_LABEL_VALUE_SIZE 1025
#define PATTERN_SIZE 512
#define LABEL_OTHER "[other]"

enum match_kind {
    MATCH_NAME,
    MATCH_USER,
    MATCH_CGROUP,
    MATCH_COMMAND_LINE,
};

struct process_rule {
    enum match_kind kind;
    char pattern[PATTERN_SIZE];
    uid_t uid;
    unsigned command_line; /* its pattern's position in the settings' list */
    char service_name[LABEL_VALUE_SIZE];
};

struct process_rules {
    struct process_rule items[MAX_PROCESS_RULES];
    size_t count;
};

struct host_label {
    char key[LABEL_KEY_SIZE];
    char value[HOST_LABEL_VALUE_SIZE];
};

struct label_settings {
    char host[HOST_LABEL_VALUE_SIZE];         /* "" for the kernel's name */
    char service_name[HOST_LABEL_VALUE_SIZE]; /* from --label: for processes that no rule names */
    struct host_label labels[MAX_HOST_LABELS];
    size_t label_count;
    struct process_rules services, included, excluded;
    struct text_list command_lines; /* the patterns of all rules of that kind */
    int64_t max_values, max_series;
};

extern const struct option_group label_options;

/* Any string may be "". */
struct process_facts {
    const char *comm, *executable;
    const char *cgroup; /* the text of /proc/PID/cgroup */
    const char *otel_service_name;
    uid_t uid;
    uint64_t command_lines; /* a bit for each of those patterns that matches */
};

/* The unit and the container may be "". */
struct process_labels {
    char service_name[LABEL_VALUE_SIZE];
    char unit[LABEL_VALUE_SIZE];
    char container_id[65];
};

bool labels_admit(const struct label_settings *settings, const struct process_facts *facts);
void labels_describe(const struct label_settings *settings, const struct process_facts *facts,
                     struct process_labels *out);
/* Adds the host's labels to every sample, and folds rare values into "[other]". `trigger` is
 * one more, or NULL. */
void labels_finish(const struct label_settings *settings, const char *trigger,
                   struct profile *profile);
