/* Which samples count: by their labels, and by the functions in their stacks. */
#pragma once

#include <regex.h>

#include "compat/buffer.h"
#include "export/profile.h"

/* In place of a label's key: comm and pid together, or in a condition either. */
#define GROUP_PROCESS "process"

/* KEY=VALUE or KEY!=VALUE. */
struct condition {
    char *key;
    const char *value;
    bool is_negated;
};

struct pattern {
    const char *text; /* NULL if there is none */
    regex_t regex;
    bool is_regex; /* a pasted name such as "(*T).Run" is none */
};

/* A zeroed filter takes everything. It borrows the texts that it is given. */
struct filter {
    ARRAY(struct condition) conditions;
    struct pattern focus, ignore;
    struct string_table names; /* each is matched once */
    ARRAY(uint8_t) marks;      /* by number in `names`, less one */
};

enum filter_mark {
    MARK_FOCUSED = 1,
    MARK_IGNORED = 2,
};

/* Room for an int64_t in decimal. */
#define LABEL_NUMBER_SIZE 21

/* `text` must hold a '='. */
void filter_add_condition(struct filter *filter, const char *text);
void pattern_set(struct pattern *pattern, const char *text);
bool pattern_matches(const struct pattern *pattern, const char *name);
void pattern_free(struct pattern *pattern);
void filter_free(struct filter *filter);
/* Appends words such as " where comm=sh", or nothing. */
void filter_describe(const struct filter *filter, struct buffer *out);

bool filter_takes_labels(const struct filter *filter, const struct profile *profile,
                         uint32_t label_set);
/* The filter_marks of the functions at a location. */
unsigned filter_mark_location(struct filter *filter, const struct profile *profile,
                              uint32_t location);
/* `marks` are those of all the stack's locations together. */
bool filter_takes_stack(const struct filter *filter, unsigned marks);

/* A number is written to `room`. */
const char *label_value(const struct profile *profile, const struct profile_label *label,
                        char room[LABEL_NUMBER_SIZE]);
/* The value under this key or under its short form ("service", "thread", "container"), or "". */
const char *label_lookup(const struct profile *profile, uint32_t label_set, const char *key,
                         char room[LABEL_NUMBER_SIZE]);
