/* The options for labels and for rules that match processes. */
#include "agent/labels/labels.h"

#include <ctype.h>
#include <pwd.h>
#include <strings.h>

#include "agent/options/items.h"
#include "compat/quotes.h"
#include "compat/text.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define KINDS "name:PATTERN, user:USER, cgroup:PATTERN or cmdline:PATTERN"
#define FIELD(name) offsetof(struct label_settings, name)

static const char *const kind_names[] = {[MATCH_NAME] = "name",
                                         [MATCH_USER] = "user",
                                         [MATCH_CGROUP] = "cgroup",
                                         [MATCH_COMMAND_LINE] = "cmdline"};

static bool check_key(const char *key, struct error *error)
{
    static const char *const ours[] = {LABEL_UNIT,   LABEL_CONTAINER, LABEL_COMM,  LABEL_THREAD,
                                       LABEL_PID,    LABEL_STACK,     LABEL_TRACE, LABEL_SPAN,
                                       LABEL_TID,    LABEL_TIME,      LABEL_STATE, LABEL_WAIT,
                                       LABEL_TRIGGER};
    if (key[strspn(key, KEY_CHARACTERS)] || isdigit((unsigned char)key[0]) || text_after(key, "__"))
        return FAIL(
            error, "'%s' cannot name a label; use letters, digits and '_', and start with a letter",
            key);
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (strcmp(key, ours[i]) == 0)
            return FAIL(error, "oldflame sets the label '%s' itself; choose another name", key);
    return true;
}

static bool add_label(struct label_settings *settings, const char *key, const char *value,
                      struct error *error)
{
    if (strlen(key) >= LABEL_KEY_SIZE || strlen(value) >= HOST_LABEL_VALUE_SIZE)
        return FAIL(error, "'%.80s' will not do; write KEY=VALUE, of at most %d and %d bytes", key,
                    LABEL_KEY_SIZE - 1, HOST_LABEL_VALUE_SIZE - 1);
    if (!*value)
        return FAIL(error, "%s= has no value; write KEY=VALUE", key);
    if (!check_key(key, error))
        return false;
    char *place = strcmp(key, LABEL_HOST) == 0      ? settings->host
                  : strcmp(key, LABEL_SERVICE) == 0 ? settings->service_name
                                                    : NULL;
    if (!place) {
        size_t at = 0;
        while (at < settings->label_count && strcmp(settings->labels[at].key, key) != 0)
            at++;
        if (at == MAX_HOST_LABELS)
            return FAIL(error, "there are too many labels; the limit is %d", MAX_HOST_LABELS);
        settings->label_count += at == settings->label_count;
        text_copy(settings->labels[at].key, LABEL_KEY_SIZE, key);
        place = settings->labels[at].value;
    }
    text_copy(place, HOST_LABEL_VALUE_SIZE, value);
    return true;
}

static bool parse_labels(const struct option_row *row, const char *text, void *field,
                         struct error *error)
{
    (void)row;
    AUTO_FREE char *copy = copy_string(text);
    char *rest = copy;
    do {
        const char *key;
        const char *value;
        if (!cut_key_and_value(&rest, &key, &value, error) || !add_label(field, key, value, error))
            return false;
    } while (*rest);
    return true;
}

static bool find_user(const char *name, uid_t *uid, struct error *error)
{
    const struct passwd *entry = getpwnam(name);
    char *end;
    unsigned long number = strtoul(name, &end, 10);
    *uid = entry ? entry->pw_uid : (uid_t)number;
    return entry || (!*end && number == *uid) ||
           FAIL(error, "there is no user '%s'; give a name from /etc/passwd, or a number", name);
}

/* What follows "name:" or another kind, or NULL. */
static char *after_kind(char *text, enum match_kind *kind)
{
    for (size_t i = 0; i < COUNT_OF(kind_names); i++) {
        if (strncasecmp(text, kind_names[i], strlen(kind_names[i])) != 0)
            continue;
        char *colon = text + strlen(kind_names[i]);
        colon += strspn(colon, BLANKS);
        if (*colon != ':')
            continue;
        *kind = i;
        return colon + 1 + strspn(colon + 1, BLANKS);
    }
    return NULL;
}

/* What follows "NAME=" if a rule comes after that, or NULL. */
static char *after_service_name(char *text)
{
    char *equals = text + span_outside_quotes(text, "=:,");
    return *equals == '=' ? equals + 1 + strspn(equals + 1, BLANKS) : NULL;
}

static bool starts_rule(char *text)
{
    enum match_kind kind;
    text += quote_size(text);
    bool has_name =
        *text != '=' && text[strcspn(text, "=" BLANKS)] == '=' && after_service_name(text);
    return after_kind(has_name ? after_service_name(text) : text, &kind);
}

/* Cuts a rule off at a comma outside [...] and quotes, or at a blank before the next kind. */
static char *cut_rule(char **rest)
{
    char *rule = *rest;
    char *end = rule;
    for (; *(end += span_outside_quotes(end, ",[" BLANKS)) && *end != ','; end++) {
        if (*end == '[')
            end = strchr(end, ']') ? strchr(end, ']') : end;
        else if (starts_rule(end + 1) && !strchr("=:" BLANKS, end[-1]))
            break;
    }
    *rest = end + strspn(end, "," BLANKS);
    while (end > rule && strchr(";" BLANKS, end[-1]))
        end--;
    *end = '\0';
    return rule;
}

/* A pattern that matches nothing fails in silence, so what looks like another syntax is refused. */
static bool check_unquoted(const char *pattern, bool has_kind, enum match_kind kind,
                           struct error *error)
{
    size_t length = strlen(pattern);
    bool is_one_class = *pattern == '[' && strchr(pattern, ']') == pattern + length - 1;
    const char *doubt = NULL;
    if (!has_kind && strpbrk(pattern, ":="))
        return FAIL(error, "'%s' will not do; write " KINDS, pattern);
    if (strpbrk(pattern, ";#\"'") || quote_size(pattern))
        doubt =
            "has a stray quote, ';' or '#'; put commas between rules and a space before a comment";
    else if (strpbrk(pattern, "|{") || strchr("^!", *pattern) || pattern[length - 1] == '$' ||
             is_one_class)
        doubt = "is not a pattern of *, ? and [...]; write a list as a,b";
    else if (strpbrk(pattern, BLANKS) && kind != MATCH_USER)
        doubt = "may be one pattern or several; put commas between rules";
    return !doubt || FAIL(error, "'%s' %s, or write %s:\"PATTERN\" to have it taken as it stands",
                          pattern, doubt, kind_names[kind]);
}

/* `rule` comes with the kind of the rule before it in the list, so "user:a,b" names two users. */
static bool add_rule(struct process_rules *rules, struct process_rule *rule, char *text,
                     struct error *error)
{
    bool is_quoted = quoted_end(text) && !*quoted_end(text);
    text = unquote(text);
    char *pattern = after_kind(text, &rule->kind);
    bool has_kind = pattern;
    char *plain = unquote(pattern = has_kind ? pattern : text);
    if (!*plain || strlen(plain) >= sizeof rule->pattern)
        return FAIL(error, "a pattern is empty or too long; write " KINDS);
    /* Quotes around a whole rule may as well be around a whole list. */
    bool is_literal = plain != pattern || (is_quoted && !has_kind);
    if (is_quoted && plain == pattern && strchr(plain, ','))
        return FAIL(
            error,
            "'%s' may be one pattern or a list; leave out the quotes, or write name:\"PATTERN\"",
            text);
    if (!is_literal && !check_unquoted(plain, has_kind, rule->kind, error))
        return false;
    if (rule->kind == MATCH_USER && !find_user(plain, &rule->uid, error))
        return false;
    if (rules->count == MAX_PROCESS_RULES)
        return FAIL(error, "given too often; the limit is %d", MAX_PROCESS_RULES);
    text_copy(rule->pattern, sizeof rule->pattern, plain);
    rules->items[rules->count++] = *rule;
    return true;
}

/* Takes "NAME=" off the text. Rules without one go on with the name before them. */
static bool read_service_name(char **text, struct process_rule *rule, struct error *error)
{
    char *match = after_service_name(*text);
    if (match) {
        size_t length = span_outside_quotes(*text, "=");
        while (length && isblank((unsigned char)(*text)[length - 1]))
            length--;
        (*text)[length] = '\0';
        const char *name = unquote(*text);
        *rule = (struct process_rule){0};
        if (strlen(name) < sizeof rule->service_name)
            text_copy(rule->service_name, sizeof rule->service_name, name);
    }
    if (!rule->service_name[0])
        return FAIL(error, "'%.80s' will not do; write NAME=MATCH, such as db=user:postgres",
                    *text);
    *text = match ? match : *text;
    return true;
}

static bool parse_rules(const char *text, bool has_names, struct process_rules *rules,
                        struct error *error)
{
    AUTO_FREE char *copy = copy_string(text);
    char *rest = text_trim(copy);
    struct process_rule rule = {0};
    do {
        char *item = cut_rule(&rest);
        if ((has_names && !read_service_name(&item, &rule, error)) ||
            !add_rule(rules, &rule, item, error))
            return false;
    } while (*rest);
    return true;
}

static bool parse_filter(const struct option_row *row, const char *text, void *field,
                         struct error *error)
{
    (void)row;
    return parse_rules(text, false, field, error);
}

static bool parse_service(const struct option_row *row, const char *text, void *field,
                          struct error *error)
{
    (void)row;
    return parse_rules(text, true, field, error);
}

static const struct option_row rows[] = {
    {"label", .value_name = "KEY=VALUE", .commands = FOR_SAMPLING, .repeats = OPTION_MERGED,
     .parse = parse_labels,
     .help = "add a label to every sample; host=NAME replaces the host name"},
    {"service", .value_name = "NAME=MATCH", .commands = FOR_SAMPLING, .repeats = OPTION_LIST,
     .parse = parse_service, .offset = FIELD(services),
     .help = "the service_name of processes that match " KINDS},
    {"include", .value_name = "MATCH", .commands = FOR_SAMPLING, .repeats = OPTION_LIST,
     .parse = parse_filter, .offset = FIELD(included),
     .help = "profile only processes that match one of these"},
    {"exclude", .value_name = "MATCH", .commands = FOR_SAMPLING, .repeats = OPTION_MERGED,
     .parse = parse_filter, .offset = FIELD(excluded),
     .help = "leave out processes that match, even if they are included"},
    {"max-label-values", .value_name = "N", .fallback = "200", .commands = FOR_CAPTURES,
     .parse = parse_number, .offset = FIELD(max_values), .least = 1, .most = 1000000,
     .help = "the most values of one label in a profile; rarer ones become [other]"},
    {"max-series", .value_name = "N", .fallback = "500", .commands = FOR_CAPTURES,
     .parse = parse_number, .offset = FIELD(max_series), .least = 1, .most = 1000000,
     .help = "the most combinations of labels in a profile; rarer ones keep only their service"},
};

static bool list_command_lines(void *group, struct error *error)
{
    struct label_settings *settings = group;
    struct process_rules *const lists[] = {&settings->services, &settings->included,
                                           &settings->excluded};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (struct process_rule *rule = lists[i]->items; rule < lists[i]->items + lists[i]->count;
             rule++) {
            rule->command_line = (unsigned)settings->command_lines.count;
            if (rule->kind == MATCH_COMMAND_LINE &&
                !parse_text_list(rows, rule->pattern, &settings->command_lines, error))
                return FAIL_IN(error, "cmdline:");
        }
    }
    return true;
}

const struct option_group label_options = {"Labels and filters", rows, COUNT_OF(rows),
                                           list_command_lines};
