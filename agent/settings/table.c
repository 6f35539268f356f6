#include "agent/settings/table.h"

#include <ctype.h>

#include "agent/settings/settings.h"

#define FIELD(name) offsetof(struct general_settings, name)

static const struct option_row general_rows[] = {
    {.name = "output",
     .letter = 'o',
     .value_name = "FILE",
     .commands = FOR_CAPTURES | FOR_SYMBOLIZE | FOR_REPORT,
     .parse = parse_text,
     .offset = FIELD(output),
     .help = "write gzip pprof or the report here, or with - to stdout; NAME.html gets a page with "
             "a flame graph. With neither this nor a backend, record writes oldflame.pb.gz and run "
             "keeps a history"},
    {.name = "config",
     .letter = 'c',
     .value_name = "FILE",
     .commands = FOR_ALL,
     .parse = parse_text,
     .offset = FIELD(config),
     .help = "read options from this file (" DEFAULT_CONFIG ", if it is there)"},
    {.name = "state-dir",
     .value_name = "DIR",
     .commands = FOR_ALL,
     .parse = parse_text,
     .offset = FIELD(state_dir),
     .help = "holds the spool, the history and the cache (/var/lib/oldflame; for other users than "
             "root, ~/.local/state/oldflame)"},
    {.name = "user",
     .value_name = "NAME",
     .commands = FOR_ALL,
     .parse = parse_text,
     .offset = FIELD(user),
     .help = "whom root's workers run as (oldflame if that user exists, else nobody)"},
    {.name = "verbose",
     .letter = 'v',
     .commands = FOR_ALL,
     .parse = parse_switch,
     .offset = FIELD(is_verbose),
     .help = "say more, even without a terminal: a summary, and in which files stacks ended short"},
    {.name = "json",
     .commands = FOR_DOCTOR | FOR_STATUS,
     .parse = parse_switch,
     .offset = FIELD(wants_json),
     .help = "have doctor or status print JSON"},
};

static const struct option_group general_options = {"General", general_rows,
                                                    COUNT_OF(general_rows)};

const struct table_section option_table[] = {
    {&general_options, offsetof(struct settings, general)},
    {&capture_options, offsetof(struct settings, capture)},
    {&budget_options, offsetof(struct settings, budget)},
    {&trigger_options, offsetof(struct settings, triggers)},
    {&label_options, offsetof(struct settings, labels)},
    {&symbolizer_options, offsetof(struct settings, symbolizer)},
    {&shipping_options, offsetof(struct settings, shipping)},
    {&metrics_options, offsetof(struct settings, agent_metrics)},
    {&report_options, offsetof(struct settings, report)},
};
const size_t option_table_size = COUNT_OF(option_table);

enum {
    LONGEST_NAME = 63,
    HELP_INDENT = 8,
    HELP_WIDTH = 79
};

static int plain(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, LONGEST_NAME);
    size_t columns = strnlen(b, LONGEST_NAME);
    uint8_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            int best = (int)(i + j);
            if (i && j)
                best = MIN(cost[i - 1][j - 1] + (plain(a[i - 1]) != plain(b[j - 1])),
                           MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && plain(a[i - 1]) == plain(b[j - 2]) &&
                plain(a[i - 2]) == plain(b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[rows][columns];
}

const struct option_row *table_find(const char *name)
{
    TABLE_EACH (section, row)
        if (strlen(name) == strlen(row->name) && edit_distance(name, row->name) == 0)
            return row;
    return NULL;
}

const char *table_suggest(const char *name, unsigned commands)
{
    const char *nearest = NULL;
    size_t least = strlen(name) / 2 + 1;
    TABLE_EACH (section, row) {
        size_t distance = edit_distance(name, row->name);
        if (strlen(name) > 3 && strstr(row->name, name))
            distance = MIN(distance, 2);
        if (row->commands & commands && distance < least) {
            nearest = row->name;
            least = distance;
        }
    }
    return nearest;
}

static void print_wrapped(const char *text, struct buffer *out)
{
    while (*text) {
        size_t length = strlen(text);
        if (length > HELP_WIDTH - HELP_INDENT) {
            const char *space = memrchr(text, ' ', HELP_WIDTH - HELP_INDENT + 1);
            length = space ? (size_t)(space - text) : strcspn(text, " ");
        }
        buffer_printf(out, "%*s%.*s\n", HELP_INDENT, "", (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

void table_print_help(unsigned commands, struct buffer *out)
{
    const struct table_section *titled = NULL;
    TABLE_EACH (section, row) {
        if (!(row->commands & commands))
            continue;
        if (titled != section)
            buffer_printf(out, "\n%s:\n", section->group->title);
        titled = section;
        buffer_printf(out, "  ");
        if (row->letter)
            buffer_printf(out, "-%c, ", row->letter);
        buffer_printf(out, "--%s%s%s\n", row->name, row->value_name ? " " : "",
                      row->value_name ? row->value_name : "");
        AUTO_FREE char *help = row->fallback ? format_string("%s (%s)", row->help, row->fallback)
                                             : copy_string(row->help);
        print_wrapped(help, out);
    }
}
