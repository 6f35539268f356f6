#include "agent/report/settings.h"

#include "agent/options/items.h"
#include "compat/memory.h"

#define FIELD(name) offsetof(struct report_settings, name)
#define RANGE_MARK ".."

static bool parse_condition(const struct option_row *row, const char *text, void *field,
                            struct error *error)
{
    if (!strchr(text, '=') || text[strspn(text, "!")] == '=')
        return FAIL(error, "'%s' is not KEY=VALUE; write, say, service=nginx", text);
    AUTO_FREE char *copy = copy_string(text);
    for (char *rest = copy; *rest;) {
        const char *key;
        const char *value;
        if (!cut_key_and_value(&rest, &key, &value, error))
            return false;
        char *condition = format_string("%s=%s", key, value);
        if (!parse_text_list(row, condition, field, error)) {
            free(condition);
            return false;
        }
    }
    return true;
}

static const char *const formats[] = {"auto", "top", "folded", "html", "pprof", NULL};
static const char *const orders[] = {"self", "total", NULL};
static const char *const normalizations[] = {"length", "total", "none", NULL};

#define ROW(name_, value_name_, parse_, field)                                                     \
    .name = (name_), .value_name = (value_name_), .commands = FOR_REPORT, .parse = (parse_),       \
    .offset = FIELD(field)

static const struct option_row rows[] = {
    {ROW("since", "TIME", parse_text, since),
     .help = "leave out what came before: 15m (ago), 03:10, '2026-03-01 03:10' or RFC 3339; in "
             "local time unless a zone is given"},
    {ROW("until", "TIME", parse_text, until), .help = "leave out what came after"},
    {ROW("where", "K=V", parse_condition, where), .repeats = OPTION_LIST,
     .help = "only samples with this label, or with K!=V without it; V may hold * and ?. "
             "Repeatable"},
    {ROW("focus", "PATTERN", parse_text, focus),
     .help = "only stacks with a function that has this text or regular expression in its name"},
    {ROW("ignore", "PATTERN", parse_text, ignore), .help = "leave out such stacks"},
    {ROW("value", "TYPE", parse_text, value_type),
     .help = "the sample type to show, such as cpu or alloc_space; profiles that lack it are left "
             "out (the profile's default)"},
    {ROW("base", "PATH|TIME..TIME", parse_text_list, base), .repeats = OPTION_LIST,
     .help = "compare with this file, folder or range of time. Repeatable"},
    {ROW("normalize", "length|total|none", parse_choice, normalization), .choices = normalizations,
     .fallback = "length", .help = "what the base is scaled to match"},
    {ROW("format", "top|folded|html|pprof", parse_choice, format), .choices = formats,
     .help = "a table, stacks for flamegraph.pl and speedscope, a page with a flame graph, or the "
             "merged profile (what the name given to -o suggests, else top)"},
    {ROW("by", "WHAT", parse_text, by), .fallback = "function",
     .help = "function, line, file, module, process, or the key of a label"},
    {ROW("sort", "self|total", parse_choice, order), .choices = orders, .fallback = "self",
     .help = "the order of the table"},
    {ROW("rows", "N", parse_number, rows), .letter = 'n', .least = 1, .most = INT32_MAX,
     .help = "the length of the table (what fits the terminal, else all)"},
    {ROW("exact", NULL, parse_switch, is_exact),
     .help = "print the table's amounts as whole numbers, in the profile's own unit"},
};

static bool is_range(const char *text)
{
    return strstr(text, RANGE_MARK) && !strchr(text, '/') && access(text, F_OK) != 0;
}

static bool parse_range(const char *text, int64_t now, struct time_range *range,
                        struct error *error)
{
    const char *mark = strstr(text, RANGE_MARK);
    const char *until = mark + strlen(RANGE_MARK);
    AUTO_FREE char *since = format_string("%.*s", (int)(mark - text), text);
    return time_range_parse(*since ? since : NULL, *until ? until : NULL, now, range, error);
}

static bool finish(void *group, struct error *error)
{
    struct report_settings *settings = group;
    int64_t now = unix_ns();
    struct time_range *shown = &settings->ranges[SIDE_MAIN];
    struct time_range *base = &settings->ranges[SIDE_BASE];
    if (!time_range_parse(settings->since, settings->until, now, shown, error))
        return false;
    *base = ALL_TIME;
    for (size_t i = 0; i < settings->base.count; i++) {
        const char *text = settings->base.items[i];
        if (!is_range(text))
            settings->base_paths.items[settings->base_paths.count++] = text;
        else if (i > settings->base_paths.count)
            return FAIL(error, "--base: '%s' is a second range of time; give one", text);
        else if (!parse_range(text, now, base, error))
            return FAIL_IN(error, "--base");
    }
    /* A range of the same files is compared with what follows it, or else with what went before. */
    if (settings->base.count && !settings->base_paths.count && !settings->since) {
        if (base->until < shown->until)
            shown->since = base->until;
        else if (!settings->until)
            shown->until = base->since;
    }
    return true;
}

const struct option_group report_options = {"Reports", rows, COUNT_OF(rows), finish};
