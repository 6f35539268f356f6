#include "agent/settings/settings.h"

#include <limits.h>

#include "agent/settings/table.h"
#include "compat/log.h"

typedef ARRAY(const struct given *) given_view;

/* These were written for the agent or for cron. They would delay, replace or end a command. */
static bool bounds_a_capture(const struct option_row *row)
{
    static const char *const names[] = {"duration", "deadline", "random-delay", "pid", "cgroup"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(row->name, names[i]) == 0)
            return true;
    return false;
}

static bool counts_for(const struct settings *settings, const struct given *given)
{
    if (given->source == FROM_FLAG)
        return true;
    /* A report takes from the agent's configuration only what all commands share. */
    if (settings->command == FOR_REPORT)
        return given->row->commands == FOR_ALL;
    /* A live view takes the agent's names for things, but neither its pace nor its backends. */
    if (settings->command == FOR_TOP)
        return given->row->commands & FOR_TOP && !bounds_a_capture(given->row) &&
               given->row != table_find("frequency") && given->row != table_find("event");
    return !(settings->command == FOR_RECORD && settings->operands[0] &&
             bounds_a_capture(given->row));
}

/* The values that count for a row, in the order in which they are parsed. */
static void select_values(const struct settings *settings, const struct option_row *row,
                          given_view *selected)
{
    const given_list *const lists[] = {&settings->from_files, &settings->flags->given};
    selected->count = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        ARRAY_EACH (given, *lists[i]) {
            if (given->row != row || !counts_for(settings, given))
                continue;
            bool overrules = selected->count && given->source > selected->items[0]->source;
            /* An empty value takes back the earlier ones of a list. A flag's with none before it is
             * more likely an unset shell variable, and is refused. */
            bool clears = row->repeats != OPTION_ONCE && !*given->text &&
                          (selected->count || given->source == FROM_FILE);
            if (row->repeats == OPTION_ONCE || clears || (row->repeats == OPTION_LIST && overrules))
                selected->count = 0;
            if (!clears)
                ARRAY_PUSH(*selected, given);
        }
    }
}

static bool parse_row(struct settings *settings, const struct table_section *section,
                      const struct option_row *row, struct error *error)
{
    void *field = (char *)settings + section->offset + row->offset;
    given_view selected = {0};
    select_values(settings, row, &selected);
    bool is_sound =
        selected.count || !row->fallback || row->parse(row, row->fallback, field, error);
    ARRAY_EACH (given, selected)
        is_sound = is_sound && (row->parse(row, (*given)->text, field, error) ||
                                FAIL_IN(error, "%s", (*given)->origin));
    ARRAY_FREE(selected);
    return is_sound;
}

static bool read_sources(struct settings *settings, struct error *error)
{
    const char *path = getenv("OLDFLAME_CONFIG");
    ARRAY_EACH (given, settings->flags->given)
        if (given->row == table_find("config"))
            path = given->text;
    return read_config_file(path && *path ? path : NULL, &settings->from_files, error) &&
           read_environment(&settings->from_files, error);
}

static void default_frequency(struct capture_settings *capture, int64_t usual)
{
    if (!capture->frequency)
        capture->frequency = capture_default_frequency(capture, usual);
}

static bool finish_record(struct settings *settings, struct error *error)
{
    struct capture_settings *capture = &settings->capture;
    if (capture->syscall_stacks == SYSCALL_STACKS_AUTO)
        capture->syscall_stacks = SYSCALL_STACKS_AUTO_IN_RECORD;
    if (settings->flags->has_separator && !settings->operands[0])
        return FAIL(error, "no command follows --; give one, or leave the -- out");
    if (settings->operands[0] && (capture->pids.count || capture->cgroup))
        return FAIL(error, "a command and --%s exclude each other; give one",
                    capture->cgroup ? "cgroup" : "pid");
    default_frequency(capture, 99);
    if (!capture->duration && !settings->operands[0])
        capture->duration = 10 * NS_PER_SECOND;
    return !capture->deadline || capture->deadline > capture->random_delay + capture->duration ||
           FAIL(error, "--deadline would pass before the capture ends; make it longer than "
                       "--duration and --random-delay together");
}

static bool finish_run(struct capture_settings *capture, struct error *error)
{
    default_frequency(capture, 19);
    if (!capture->duration)
        capture->duration = (capture->every ? 10 : 60) * NS_PER_SECOND;
    return !capture->every || capture->every > capture->duration ||
           FAIL(error, "--every leaves no rest between windows; make it longer than --duration");
}

static bool parse_all(struct settings *settings, struct error *error)
{
    TABLE_EACH (section, row)
        if (!parse_row(settings, section, row, error))
            return false;
    for (const struct table_section *section = option_table;
         section < option_table + option_table_size; section++)
        if (section->group->finish &&
            !section->group->finish((char *)settings + section->offset, error))
            return false;
    if (settings->command == FOR_RECORD)
        return finish_record(settings, error);
    if (settings->command == FOR_TOP)
        default_frequency(&settings->capture, 99);
    return !(settings->command & FOR_RUN) || finish_run(&settings->capture, error);
}

struct settings *settings_read(unsigned command, const struct flags *flags, struct error *error)
{
    struct settings *settings = NEW(struct settings);
    settings->command = command;
    settings->flags = flags;
    settings->operands = flags->operands;
    bool is_sound = read_sources(settings, error) && parse_all(settings, error);
    secrets_wipe_stack();
    if (is_sound)
        return settings;
    settings_destroy(settings);
    return NULL;
}

struct settings *settings_read_again(const struct settings *settings, struct error *error)
{
    return settings_read(settings->command, settings->flags, error);
}

void settings_destroy(struct settings *settings)
{
    for (size_t i = 0; i < settings->symbolizer.debug_folders.count; i++)
        free((char *)settings->symbolizer.debug_folders.items[i]);
    for (size_t i = 0; i < settings->report.where.count; i++)
        free((char *)settings->report.where.items[i]);
    given_list_free(&settings->from_files);
    free(settings);
}

void settings_apply_log_level(const struct settings *settings)
{
    bool is_watched = settings->command == FOR_RUN || isatty(STDERR_FILENO);
    log_set_level(settings->general.is_verbose ? LOG_DETAILS
                  : is_watched                 ? LOG_NOTES
                                               : LOG_WARNINGS);
}

static void print_value(const struct given *given, struct buffer *out)
{
    const struct option_row *row = given->row;
    buffer_printf(out, "%s%s = ", row == table_find("config") ? "# " : "", row->name);
    if (row->redact)
        row->redact(given->text, out);
    else if (value_needs_quotes(given->text))
        buffer_printf(out, strchr(given->text, '"') ? "'%s'" : "\"%s\"", given->text);
    else
        buffer_printf(out, "%s", given->text);
    const char *key = given->source == FROM_FILE ? strrchr(given->origin, ':') : NULL;
    buffer_printf(out, "  # %.*s\n", key ? (int)(key - given->origin) : INT_MAX, given->origin);
}

void settings_print(const struct settings *settings, struct buffer *out)
{
    given_view selected = {0};
    TABLE_EACH (section, row) {
        select_values(settings, row, &selected);
        ARRAY_EACH (given, selected)
            print_value(*given, out);
        if (!selected.count && row->fallback && !option_is_only_flag(row))
            buffer_printf(out, "%s = %s  # default\n", row->name, row->fallback);
    }
    ARRAY_FREE(selected);
}
