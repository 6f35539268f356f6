#include "agent/options/sources.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <string.h>

#include "agent/options/table.h"
#include "compat/file.h"
#include "compat/text.h"

#define MAX_CONFIG_SIZE MIB

/* getopt's number for the row at position n of the table, where that has no letter. */
enum {
    FIRST_LONG_ONLY = 256
};

void given_list_free(given_list *list)
{
    ARRAY_EACH (given, *list) {
        free(given->text);
        free(given->origin);
    }
    ARRAY_FREE(*list);
}

struct getopt_tables {
    struct buffer letters;
    ARRAY(struct option) names;
    ARRAY(const struct option_row *) rows;
};

static void make_tables(struct getopt_tables *tables, bool takes_command)
{
    buffer_printf(&tables->letters, "%s:h", takes_command ? "+" : "");
    TABLE_EACH (section, row) {
        int number = row->letter ? row->letter : FIRST_LONG_ONLY + (int)tables->rows.count;
        if (row->letter)
            buffer_printf(&tables->letters, "%c%s", row->letter, row->value_name ? ":" : "");
        ARRAY_PUSH(tables->names,
                   (struct option){row->name,
                                   row->value_name ? required_argument : optional_argument, NULL,
                                   number});
        ARRAY_PUSH(tables->rows, row);
    }
    ARRAY_PUSH(tables->names, (struct option){"help", no_argument, NULL, 'h'});
    ARRAY_PUSH(tables->names, (struct option){0});
}

static const struct option_row *row_of(const struct getopt_tables *tables, int number)
{
    for (size_t i = 0; i < tables->rows.count; i++)
        if (tables->names.items[i].val == number)
            return tables->rows.items[i];
    return NULL;
}

static bool refuse_flag(const char *word, const char *command, unsigned commands,
                        struct error *error)
{
    if (optopt)
        return FAIL(error, "unknown option -%c; see oldflame %s --help", optopt, command);
    /* Without its value, which may be a secret. */
    AUTO_FREE char *name = format_string("%.*s", (int)strcspn(word, "="), word);
    const char *nearest = table_suggest(name + strspn(name, "-"), commands);
    if (nearest)
        return FAIL(error, "unknown option %s; did you mean --%s?", name, nearest);
    return FAIL(error, "unknown option %s; see oldflame %s --help", name, command);
}

/* So that ps shows no password. */
static void wipe_secret(const struct option_row *row, char *argument)
{
    AUTO_BUFFER struct buffer shown = {0};
    row->redact(argument, &shown);
    size_t room = strlen(argument);
    if (shown.data && strcmp(shown.data, argument) != 0)
        memcpy(memset(argument, ' ', room), shown.data, LESSER(shown.size, room));
}

static bool take_flags(int argc, char **argv, unsigned commands, const struct getopt_tables *tables,
                       struct flags *flags, struct error *error)
{
    opterr = 0;
    for (int number; (number = getopt_long(argc, argv, tables->letters.data, tables->names.items,
                                           NULL)) != -1;) {
        const struct option_row *row = row_of(tables, number == ':' ? optopt : number);
        flags->wants_help |= number == 'h';
        if (number == 'h')
            continue;
        if (!row)
            return refuse_flag(argv[optind - 1], argv[0], commands, error);
        if (!(row->commands & commands))
            return FAIL(error, "--%s does not apply to %s; see oldflame %s --help", row->name,
                        argv[0], argv[0]);
        if (number == ':')
            return FAIL(error, "--%s lacks its value; write --%s %s", row->name, row->name,
                        row->value_name);
        ARRAY_PUSH(flags->given,
                   (struct given){row, FROM_FLAG, copy_string(optarg ? optarg : "yes"),
                                  format_string("--%s", row->name)});
        if (row->redact && optarg)
            wipe_secret(row, optarg);
    }
    flags->operands = argv + optind;
    flags->has_separator = strcmp(argv[optind - 1], "--") == 0;
    return true;
}

bool read_flags(int argc, char **argv, unsigned commands, bool takes_command, struct flags *flags,
                struct error *error)
{
    struct getopt_tables tables = {0};
    *flags = (struct flags){0};
    make_tables(&tables, takes_command);
    bool is_sound = take_flags(argc, argv, commands, &tables, flags, error);
    buffer_free(&tables.letters);
    ARRAY_FREE(tables.names);
    ARRAY_FREE(tables.rows);
    return is_sound;
}

void read_environment(given_list *list)
{
    TABLE_EACH (section, row) {
        if (row->commands == FOR_REPORT)
            continue;
        AUTO_FREE char *name = format_string("OLDFLAME_%s", row->name);
        for (char *at = name; *at; at++)
            *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
        const char *value = getenv(name);
        AUTO_FREE char *lines = copy_string(value ? value : "");
        char *rest = lines;
        for (char *line; (line = strsep(&rest, "\n"));)
            if (*text_trim(line))
                ARRAY_PUSH(*list, (struct given){row, FROM_ENVIRONMENT,
                                                 copy_string(text_trim(line)), copy_string(name)});
    }
}

/* A comment starts at a '#' that follows white space, outside double quotes. */
static void cut_comment(char *line)
{
    bool is_quoted = false;
    for (char *at = line; *at; at++) {
        is_quoted ^= *at == '"';
        if (*at == '#' && !is_quoted && (at == line || isspace((unsigned char)at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

static char *unquote(char *value)
{
    char *last = value[0] == '"' || value[0] == '\'' ? strchr(value + 1, value[0]) : NULL;
    if (!last || last[1])
        return value;
    *last = '\0';
    return value + 1;
}

static bool read_config_line(char *line, const char *place, given_list *list, struct error *error)
{
    /* No-break spaces come along with lines that were copied from a web page. */
    for (char *found; (found = strstr(line, "\xc2\xa0"));) {
        memmove(found, found + 1, strlen(found));
        *found = ' ';
    }
    cut_comment(line);
    line = text_trim(line);
    if (!*line || *line == ';')
        return true;
    size_t length = strcspn(line, "=: \t");
    char *value = line + length + strspn(line + length, " \t");
    bool has_equals = *value == '=';
    line[length] = '\0';
    const char *key = line + strspn(line, "-");
    const struct option_row *row = table_find(key);
    const char *nearest = row ? NULL : table_suggest(key, FOR_ALL);
    if (nearest)
        return FAIL(error, "%s: unknown key '%s'; did you mean '%s'?", place, key, nearest);
    if (!row)
        return FAIL(error, "%s: unknown key '%.60s'; oldflame help lists them", place, key);
    if (row->commands == FOR_REPORT)
        return FAIL(error, "%s: %s is only a flag of oldflame report; remove the line", place, key);
    if (!has_equals)
        return FAIL(error, "%s: %s: there is no '='; write %s = %s", place, key, row->name,
                    row->value_name ? row->value_name : "yes");
    if (strcmp(row->name, "config") == 0)
        return FAIL(error, "%s: config: one file cannot name another; remove the line", place);
    ARRAY_PUSH(*list, (struct given){row, FROM_FILE, copy_string(unquote(text_trim(value + 1))),
                                     format_string("%s: %s", place, row->name)});
    return true;
}

bool read_config_file(const char *path, given_list *list, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    bool is_default = !path;
    path = is_default ? DEFAULT_CONFIG : path;
    if (!read_file(AT_FDCWD, path, MAX_CONFIG_SIZE, &text))
        return (is_default && (errno == ENOENT || errno == EACCES)) ||
               FAIL(error, "cannot read %s: %s; give -c a readable file of at most 1 MiB", path,
                    strerror(errno));
    if (strlen(text.data) != text.size)
        return FAIL(error, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
    char *line = text.data + (text_after(text.data, "\xef\xbb\xbf") ? 3 : 0);
    for (int number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        AUTO_FREE char *place = format_string("%s:%d", path, number);
        if (!read_config_line(line, place, list, error))
            return false;
        line = next;
    }
    return true;
}
