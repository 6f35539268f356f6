#include "agent/settings/sources.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <string.h>

#include "agent/settings/table.h"
#include "compat/file.h"
#include "compat/quotes.h"
#include "compat/text.h"
#include "export/backends/backend.h"

#define MAX_CONFIG_SIZE MIB
#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

/* getopt's number for the row at position n of the table, where that has no letter. */
enum {
    FIRST_LONG_ONLY = 256
};

void given_list_free(given_list *list)
{
    ARRAY_EACH (given, *list) {
        if (given->row->redact)
            secrets_free(&given->secrets);
        else
            free(given->text);
        free(given->origin);
    }
    ARRAY_FREE(*list);
}

/* Takes over `origin`. */
static void add_given(given_list *list, const struct option_row *row, enum source source,
                      const char *text, char *origin)
{
    struct given given = {row, source, .origin = origin};
    given.text = row->redact ? secrets_copy(&given.secrets, text) : copy_string(text);
    ARRAY_PUSH(*list, given);
}

/* Where a comment starts, or the text's end. That is at a ';' or a '#' that follows a blank,
 * outside quotes. Only in the file may the comment's text touch its '#', since a flag or a variable
 * that has "note=a #1" means it. */
static size_t find_comment(const char *text, enum source source)
{
    const char *at = text;
    for (; *(at += span_outside_quotes(at, "#;")); at++) {
        bool stands_alone = *at == ';' || !at[1] || isblank((unsigned char)at[1]);
        if (at > text && isblank((unsigned char)at[-1]) && (stands_alone || source == FROM_FILE))
            break;
    }
    return (size_t)(at - text);
}

/* "; env=test" and "; name:cron" may be comments, or may be meant to count. */
static bool looks_like_list_item(const char *comment)
{
    const char *word = comment + 1 + strspn(comment + 1, BLANKS);
    const char *end = word + strspn(word, KEY_CHARACTERS);
    return *comment == ';' && end > word &&
           (end[strspn(end, BLANKS)] == '=' ||
            (*end == ':' && !strchr(BLANKS, end[1]) && !text_after(end, "://")));
}

/* No-break spaces come along with lines that were copied from a web page. */
static void replace_no_break_spaces(char *text)
{
    while ((text = strstr(text, "\xc2\xa0"))) {
        memmove(text, text + 1, strlen(text));
        *text = ' ';
    }
}

static bool takes_path(const struct option_row *row)
{
    return row->value_name && (!strcmp(row->value_name, "FILE") || !strcmp(row->value_name, "DIR"));
}

/* Adds a value of the file or the environment. No shell has taken the comment and the quotes off
 * those, and systemd's and Docker's files of variables leave some of them on. */
static bool add_written(given_list *list, const struct option_row *row, enum source source,
                        char *value, const char *origin, struct error *error)
{
    char *end = value + find_comment(value, source);
    if (row->repeats != OPTION_ONCE && *end && looks_like_list_item(end))
        return FAIL(error,
                    "%s: what follows ';' may be a comment or a further value; start a "
                    "comment with '#', or leave the ';' out",
                    origin);
    while (end > value && (isspace((unsigned char)end[-1]) || end[-1] == ';'))
        end--;
    *end = '\0';
    value = text_trim(value);
    if (quote_size(value) && !quoted_end(value))
        return FAIL(error, "%s: a quote is not closed; close it", origin);
    if (takes_path(row) && path_needs_shell(value))
        return FAIL(error, "%s: only a shell expands '%c'; write the path in full", origin, *value);
    add_given(list, row, source, unquote(value), copy_string(origin));
    return true;
}

bool value_needs_quotes(const char *value)
{
    size_t length = strlen(value);
    return value[find_comment(value, FROM_FILE)] ||
           (length && (value[length - 1] == ';' || *value == '#'));
}

struct getopt_tables {
    struct buffer letters;
    ARRAY(struct option) names;
    ARRAY(const struct option_row *) rows;
};

static void add_row(struct getopt_tables *tables, const struct option_row *row)
{
    ARRAY_EACH (known, tables->rows)
        if (strcmp((*known)->name, row->name) == 0)
            return;
    int number = row->letter ? row->letter : FIRST_LONG_ONLY + (int)tables->rows.count;
    if (row->letter)
        buffer_printf(&tables->letters, "%c%s", row->letter, row->value_name ? ":" : "");
    ARRAY_PUSH(tables->names,
               (struct option){row->name, row->value_name ? required_argument : optional_argument,
                               NULL, number});
    ARRAY_PUSH(tables->rows, row);
}

/* Two commands may each have an option of one name. Those of other commands are listed to be
 * refused by name. */
static void make_tables(struct getopt_tables *tables, unsigned commands, bool takes_command)
{
    buffer_printf(&tables->letters, "%s:h", takes_command ? "+" : "");
    TABLE_EACH (section, row)
        if (row->commands & commands)
            add_row(tables, row);
    TABLE_EACH (section, row)
        add_row(tables, row);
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
        memcpy(memset(argument, ' ', room), shown.data, MIN(shown.size, room));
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
        /* Lines get pasted from the config file. A file's name or a pattern may hold anything. */
        if (optarg && row->repeats != OPTION_ONCE && !option_is_only_flag(row) &&
            !takes_path(row) && optarg[find_comment(optarg, FROM_FLAG)])
            return FAIL(error,
                        "--%s: a flag takes no comment; leave it out, or put a value that has "
                        "'#' or ';' in quotes of its own",
                        row->name);
        add_given(&flags->given, row, FROM_FLAG, optarg ? optarg : "yes",
                  format_string("--%s", row->name));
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
    make_tables(&tables, commands, takes_command);
    bool is_sound = take_flags(argc, argv, commands, &tables, flags, error);
    buffer_free(&tables.letters);
    ARRAY_FREE(tables.names);
    ARRAY_FREE(tables.rows);
    secrets_wipe_stack();
    return is_sound;
}

bool read_environment(given_list *list, struct error *error)
{
    AUTO_SECRETS struct secrets copies = {0};
    TABLE_EACH (section, row) {
        if (option_is_only_flag(row))
            continue;
        AUTO_FREE char *name = format_string("OLDFLAME_%s", row->name);
        for (char *at = name; *at; at++)
            *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
        const char *value = getenv(name);
        char *rest = value ? secrets_copy(&copies, value) : NULL;
        for (char *line; (line = strsep(&rest, "\n"));)
            if (*text_trim(line) && !add_written(list, row, FROM_ENVIRONMENT, line, name, error))
                return false;
    }
    return true;
}

/* A line that is no setting may be the rest of a header that an editor wrapped, so its first word
 * is shown only if it looks like a key. */
static bool refuse_key(const char *key, const char *value, const char *place, struct error *error)
{
    const char *nearest = table_suggest(key, FOR_ALL);
    if (backend_has_setting(key))
        return FAIL(error,
                    "%s: %s is a setting of a backend; put it after the URL, on the same line",
                    place, key);
    if (*key == '[')
        return FAIL(error, "%s: the file has no [sections]; remove the line", place);
    bool has_value = value && value[strspn(value, "=" BLANKS)];
    if (nearest && (has_value || edit_distance(key, nearest) <= 2))
        return FAIL(error, "%s: unknown key '%s'; did you mean '%s'?", place, key, nearest);
    if (has_value && !key[strspn(key, KEY_CHARACTERS)])
        return FAIL(error, "%s: unknown key '%.60s'; oldflame help lists them", place, key);
    return FAIL(error,
                "%s: the line is not NAME = VALUE; write each setting on one line, and start "
                "a comment with '#'",
                place);
}

static bool read_config_line(char *line, const char *place, given_list *list, struct error *error)
{
    replace_no_break_spaces(line);
    line = text_trim(line);
    if (!*line || *line == '#' || *line == ';')
        return true;
    size_t length = strcspn(line, "=:" BLANKS);
    char *equals = line + length + strspn(line + length, BLANKS);
    char *value = *equals == '=' ? equals + 1 : NULL;
    line[length] = '\0';
    const char *key = line + strspn(line, "-");
    const struct option_row *row = table_find(key);
    if (!row)
        return refuse_key(key, value, place, error);
    if (option_is_only_flag(row))
        return FAIL(error, "%s: %s is only a flag of oldflame report or top; remove the line",
                    place, key);
    if (!value)
        return FAIL(error, "%s: %s: there is no '='; write %s = %s", place, key, row->name,
                    row->value_name ? row->value_name : "yes");
    if (strcmp(row->name, "config") == 0)
        return FAIL(error, "%s: config: one file cannot name another; remove the line", place);
    AUTO_FREE char *origin = format_string("%s: %s", place, row->name);
    return add_written(list, row, FROM_FILE, value, origin, error);
}

/* Not read_file, since even a comment may hold a password. Sets errno if it returns NULL. */
static char *read_secretly(const char *path, struct secrets *secrets, size_t *size)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return NULL;
    char *text = secrets_allocate(secrets, MAX_CONFIG_SIZE + 1);
    for (*size = 0; *size <= MAX_CONFIG_SIZE;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, text + *size, MAX_CONFIG_SIZE + 1 - *size));
        if (got <= 0)
            return got == 0 ? text : NULL;
        *size += (size_t)got;
    }
    errno = EFBIG;
    return NULL;
}

bool read_config_file(const char *path, given_list *list, struct error *error)
{
    AUTO_SECRETS struct secrets secrets = {0};
    bool is_default = !path;
    path = is_default ? DEFAULT_CONFIG : path;
    size_t size;
    char *line = read_secretly(path, &secrets, &size);
    if (!line)
        return (is_default && (errno == ENOENT || errno == EACCES)) ||
               FAIL(error, "cannot read %s: %s; give -c a readable file of at most 1 MiB", path,
                    strerror(errno));
    if (strlen(line) != size)
        return FAIL(error, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
    for (int number = 1; *line; number++) {
        /* Files that were joined have a byte order mark each. */
        line += text_after(line, "\xef\xbb\xbf") ? 3 : 0;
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
