/* Where values come from: flags, the environment and the config file. None is parsed yet. */
#pragma once

#include "agent/options/option.h"
#include "compat/array.h"
#include "compat/secrets.h"

#define DEFAULT_CONFIG "/etc/oldflame.conf"

/* From weak to strong. */
enum source {
    FROM_FILE,
    FROM_ENVIRONMENT,
    FROM_FLAG
};

struct given {
    const struct option_row *row;
    enum source source;
    char *text;
    char *origin;           /* such as "/etc/oldflame.conf:3: duration" */
    struct secrets secrets; /* holds the text, if the option may have secrets */
};

typedef ARRAY(struct given) given_list;

void given_list_free(given_list *list);

struct flags {
    given_list given;
    char **operands; /* ends with NULL */
    bool wants_help;
    bool has_separator; /* "--" */
};

/* argv[0] is the command's name. With `takes_command`, flags end at the first operand. Secrets are
 * wiped from argv. Free `given` even on failure. */
bool read_flags(int argc, char **argv, unsigned commands, bool takes_command, struct flags *flags,
                struct error *error);
/* OLDFLAME_STATE_DIR and so on. */
bool read_environment(given_list *list, struct error *error);
/* Whether the config file would read this value back only from between quotes. */
bool value_needs_quotes(const char *value);
/* With `path` NULL, the default file if it can be read. */
bool read_config_file(const char *path, given_list *list, struct error *error);
