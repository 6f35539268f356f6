/* A row of the table that drives flags, the environment, the config file, --help and the man
 * page. Each part of the agent keeps its rows beside the settings that they fill. */
#pragma once

#include "compat/buffer.h"
#include "compat/error.h"

enum command_bit {
    FOR_RECORD = 1 << 0,
    FOR_RUN = 1 << 1,
    FOR_FLUSH = 1 << 2,
    FOR_SYMBOLIZE = 1 << 3,
    FOR_DOCTOR = 1 << 4,
    FOR_STATUS = 1 << 5,
    FOR_TOP = 1 << 6,
    FOR_REPORT = 1 << 8,
    FOR_CAPTURES = FOR_RECORD | FOR_RUN,
    FOR_SAMPLING = FOR_CAPTURES | FOR_TOP,
    FOR_VIEWS = FOR_REPORT | FOR_TOP,
    DOCTOR_COMMANDS = FOR_DOCTOR | FOR_RUN, /* it judges the options of run */
};

#define FOR_ALL (~0U)

enum option_repeats {
    OPTION_ONCE,   /* the last value of the strongest source counts */
    OPTION_LIST,   /* every value of the strongest source counts */
    OPTION_MERGED, /* every value of every source counts, weakest source first */
};

struct option_row;
/* `text` lives as long as the settings do. The caller adds the option's name and origin to the
 * error. */
typedef bool option_parser(const struct option_row *row, const char *text, void *field,
                           struct error *error);

struct option_row {
    const char *name;
    char letter;
    const char *value_name; /* NULL for a switch, which takes yes or no outside of flags */
    const char *fallback;   /* parsed when no source gives a value */
    unsigned commands;
    enum option_repeats repeats;
    option_parser *parse;
    size_t offset;              /* of the field in the group's settings */
    int64_t least, most;        /* for numbers, sizes and durations */
    const char *const *choices; /* ends with NULL */
    /* Appends the value without its secrets. Where set, values are also wiped from argv. */
    void (*redact)(const char *text, struct buffer *out);
    const char *help;
};

/* What to show is asked anew each time, so the file and the environment have no say in it. */
static inline bool option_is_only_flag(const struct option_row *row)
{
    return !(row->commands & ~(unsigned)FOR_VIEWS);
}

struct option_group {
    const char *title;
    const struct option_row *rows;
    size_t row_count;
    /* Optional: checks that involve several options. */
    bool (*finish)(void *settings, struct error *error);
};

#define MAX_LIST_ITEMS 64

struct text_list {
    const char *items[MAX_LIST_ITEMS];
    size_t count;
};

/* Each is named with the type of field that it fills. */
option_parser parse_switch;    /* bool */
option_parser parse_text;      /* const char * */
option_parser parse_text_list; /* struct text_list */
option_parser parse_choice;    /* an enum: the position in `choices` */
option_parser parse_number;    /* int64_t */
option_parser parse_frequency; /* int64_t: 49, 49Hz, 2 kHz */
option_parser parse_size;      /* int64_t bytes: 512, 64K, 256M, 1G */
option_parser parse_duration;  /* int64_t nanoseconds: 30, 500ms, 1.5s, 5m, 1h30m, 7d */
/* For bounds past which files are deleted. These refuse what a user may have meant as far more. */
option_parser parse_disk_size; /* as parse_size, but not a bare number below 1M */
option_parser parse_age;       /* as parse_duration, but not a bare number, 1M or 6m */
