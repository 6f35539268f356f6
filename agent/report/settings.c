#include "agent/report/settings.h"

#include "agent/options/items.h"
#include "compat/memory.h"
#include "compat/text.h"

#define FIELD(name) offsetof(struct report_settings, name)
#define RANGE_MARK ".."

static bool add_condition(const struct option_row *row, const char *key, const char *value,
                          struct text_list *list, struct error *error)
{
    char *condition = format_string("%s=%s", key, value);
    bool is_added = parse_text_list(row, condition, list, error);
    if (!is_added)
        free(condition);
    return is_added;
}

/* --service and --pid are short for --where. */
static bool parse_alternatives(const struct option_row *row, const char *text, void *field,
                               struct error *error)
{
    const char *key = row->letter == 'p' ? GROUP_PROCESS : row->name;
    AUTO_FREE char *copy = copy_string(text);
    bool has_any = false;
    for (char *rest = copy, *value; (value = strsep(&rest, ",\n"));) {
        /* pidof puts spaces between ids. */
        bool has_ids = row->letter == 'p' && !value[strspn(value, "0123456789 ")];
        for (char *item; (item = strsep(&value, has_ids ? " " : ""));)
            if (*(item = text_trim(item)) &&
                !(has_any = add_condition(row, key, item, field, error)))
                return false;
    }
    return has_any || FAIL(error, "the value is empty; give a %s", row->value_name);
}

static bool parse_condition(const struct option_row *row, const char *text, void *field,
                            struct error *error)
{
    if (!strchr(text, '=') || text[strspn(text, "!")] == '=')
        return FAIL(error, "'%s' is not KEY=VALUE; write, say, service=nginx", text);
    AUTO_FREE char *copy = copy_string(text);
    for (char *rest = copy; *rest;) {
        const char *key;
        const char *value;
        if (!cut_key_and_value(&rest, &key, &value, error) ||
            !add_condition(row, key, value, field, error))
            return false;
    }
    return true;
}

static const char *const formats[] = {"auto", "top", "folded",     "html", "pprof",
                                      "json", "jfr", "speedscope", NULL};
static const char *const orders[] = {"self", "total", NULL};
static const char *const normalizations[] = {"length", "total", "none", NULL};

#define ROW_FOR(commands_, name_, value_name_, parse_, field)                                      \
    .name = (name_), .value_name = (value_name_), .commands = (commands_), .parse = (parse_),      \
    .offset = FIELD(field)
#define ROW(...) ROW_FOR(FOR_REPORT, __VA_ARGS__)
#define VIEW_ROW(...) ROW_FOR(FOR_VIEWS, __VA_ARGS__)

static const struct option_row rows[] = {
    {ROW("since", "TIME", parse_text, since),
     .help = "leave out what came before: 15m (ago), 03:10, 'yesterday 22:00', '2026-03-01 03:10' "
             "or a time from a log; local unless a zone is given"},
    {ROW("until", "TIME", parse_text, until),
     .help = "leave out what came after; a date alone includes that day"},
    {VIEW_ROW("last", "TIME", parse_duration, last), .least = NS_PER_MS,
     .most = INT64_C(3650) * 86400 * NS_PER_SECOND,
     .help = "only this much time, up to now or to --until (for top, 10s)"},
    {ROW_FOR(FOR_TOP, "interval", "TIME", parse_duration, interval), .least = 100 * NS_PER_MS,
     .most = 3600 * NS_PER_SECOND,
     .help = "how often top shows new samples (1s; in a pipe, it prints one table after -d or 5s)"},
    {ROW("service", "NAME", parse_alternatives, where), .repeats = OPTION_LIST,
     .help = "only samples of this service. Repeatable"},
    {ROW("pid", "PID[,PID]", parse_alternatives, where), .letter = 'p', .repeats = OPTION_LIST,
     .help = "only samples of these processes, or of all of a name"},
    {VIEW_ROW("where", "K=V", parse_condition, where), .repeats = OPTION_LIST,
     .help = "only samples with this label, or with K!=V without it; V may hold * and ?. "
             "Repeatable"},
    {VIEW_ROW("focus", "PATTERN", parse_text, focus),
     .help = "only stacks with a function that has this text or regular expression in its name"},
    {VIEW_ROW("ignore", "PATTERN", parse_text, ignore), .help = "leave out such stacks"},
    {VIEW_ROW("callers", "FUNCTION", parse_text, functions[RELATION_CALLERS]),
     .help = "list the callers of this function, or of those that match it"},
    {VIEW_ROW("callees", "FUNCTION", parse_text, functions[RELATION_CALLEES]),
     .help = "list what it calls"},
    {ROW("lines", "FUNCTION", parse_text, functions[RELATION_LINES]),
     .help = "list its lines, with the source if that is on this host"},
    {ROW("source-dir", "DIR", parse_text_list, source_folders), .repeats = OPTION_LIST,
     .help = "where else --lines looks for source files. Repeatable"},
    {VIEW_ROW("value", "TYPE", parse_text, value_type),
     .help = "the sample type to show, such as cpu or alloc_space; profiles that lack it are left "
             "out (the profile's default)"},
    {ROW("base", "PATH|TIME..TIME", parse_text_list, base), .repeats = OPTION_LIST,
     .help = "compare with this file, folder or range of time. Repeatable"},
    {ROW("normalize", "length|total|none", parse_choice, normalization), .choices = normalizations,
     .fallback = "length", .help = "what the base is scaled to match"},
    {ROW("format", "top|folded|html|pprof|json|jfr|speedscope", parse_choice, format),
     .choices = formats,
     .help =
         "a table, stacks for flamegraph.pl, a page with a flame graph, the merged profile, the "
         "table as JSON, or a timeline for the JDK's tools or speedscope (what the name given to "
         "-o suggests, else top)"},
    {VIEW_ROW("by", "WHAT", parse_text, by), .fallback = "function",
     .help = "function, line, file, module, process, or the key of a label"},
    {VIEW_ROW("sort", "self|total", parse_choice, order), .choices = orders, .fallback = "self",
     .help = "the order of the table"},
    {VIEW_ROW("rows", "N", parse_number, rows), .letter = 'n', .least = 1, .most = INT32_MAX,
     .help = "the length of the table (what fits the terminal, else all)"},
    {VIEW_ROW("exact", NULL, parse_switch, is_exact),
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
    if (settings->last && settings->since)
        return FAIL(error, "--last and --since exclude each other; give one");
    if (settings->last)
        shown->since = MAX(MIN(shown->until, now) - settings->last, 1);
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
    if (settings->base.count && !settings->base_paths.count && !shown->since) {
        if (base->until < shown->until)
            shown->since = base->until;
        else if (!settings->until)
            shown->until = base->since;
    }
    return true;
}

const struct option_group report_options = {"Reports and top", rows, COUNT_OF(rows), finish};

static enum site_view view_named(const char *by)
{
    static const char *const views[] = {"function", "line", "file", "module"};
    enum site_view view = 0;
    while (view < VIEW_GROUP && strcmp(by, views[view]) != 0)
        view++;
    return view;
}

void report_plan(const struct report_settings *settings, const char *by, enum report_format format,
                 struct merge *merge)
{
    bool has_timeline =
        format == FORMAT_HTML || format == FORMAT_JFR || format == FORMAT_SPEEDSCOPE;
    merge->plan = (struct merge_plan){
        .detail = format == FORMAT_PPROF ? KEEP_ALL
                  : has_timeline         ? KEEP_TIMELINE
                                         : KEEP_STACKS,
        .group_key = view_named(by) == VIEW_GROUP ? by
                     : format == FORMAT_JFR       ? LABEL_THREAD
                                                  : LABEL_SERVICE,
        .value_type = settings->value_type,
        .normalization = settings->normalization,
    };
    for (enum side side = 0; side < SIDE_COUNT; side++)
        merge->plan.clips[side] =
            (struct clip){settings->ranges[side].since, settings->ranges[side].until};
    for (size_t i = 0; i < settings->where.count; i++)
        filter_add_condition(&merge->filter, settings->where.items[i]);
    pattern_set(&merge->filter.focus, settings->focus);
    pattern_set(&merge->filter.ignore, settings->ignore);
}

struct top_options report_table_options(const struct report_settings *settings, const char *by,
                                        struct terminal terminal)
{
    struct top_options options = {view_named(by), settings->order == ORDER_TOTAL,
                                  settings->is_exact, (size_t)settings->rows, terminal};
    memcpy(options.functions, settings->functions, sizeof options.functions);
    return options;
}
