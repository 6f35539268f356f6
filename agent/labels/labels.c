#include "agent/labels/labels.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <pwd.h>
#include <strings.h>

#include "compat/text.h"

#define COMM_LENGTH 15
#define CONTAINER_ID_LENGTH 64
#define SHORT_ID_LENGTH 12
#define MAX_LABEL_VALUE 1024
#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define FIELD(name) offsetof(struct label_settings, name)

/* Copies what precedes '=', and returns what follows it; or NULL if either is empty or long. */
static const char *split_pair(const char *text, char *key, size_t size)
{
    size_t length = strcspn(text, "=");
    if (!text[length])
        return NULL;
    const char *value = text + length + 1 + strspn(text + length + 1, " \t");
    while (length && isblank((unsigned char)text[length - 1]))
        length--;
    if (!length || length >= size || !*value)
        return NULL;
    text_copy(key, length + 1, text);
    return value;
}

static bool check_key(const char *key, struct error *error)
{
    static const char *const ours[] = {LABEL_UNIT, LABEL_CONTAINER, LABEL_COMM,  LABEL_THREAD,
                                       LABEL_PID,  LABEL_STACK,     LABEL_TRACE, LABEL_SPAN,
                                       LABEL_TID,  LABEL_TIME,      LABEL_STATE};
    if (key[strspn(key, KEY_CHARACTERS)] || isdigit((unsigned char)key[0]) || text_after(key, "__"))
        return FAIL(
            error, "'%s' cannot name a label; use letters, digits and '_', and start with a letter",
            key);
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (strcmp(key, ours[i]) == 0)
            return FAIL(error, "oldflame sets the label '%s' itself; choose another name", key);
    return true;
}

static bool parse_label(const struct option_row *row, const char *text, void *field,
                        struct error *error)
{
    (void)row;
    struct label_settings *settings = field;
    struct host_label label;
    label.value = split_pair(text, label.key, sizeof label.key);
    if (!label.value || strlen(label.value) > MAX_LABEL_VALUE)
        return FAIL(error, "'%.80s' will not do; write KEY=VALUE, of at most %d and %d bytes", text,
                    LABEL_KEY_SIZE - 1, MAX_LABEL_VALUE);
    if (!check_key(label.key, error))
        return false;
    if (strcmp(label.key, LABEL_HOST) == 0) {
        settings->host = label.value;
    } else if (strcmp(label.key, LABEL_SERVICE) == 0) {
        settings->service_name = label.value;
    } else {
        size_t at = 0;
        while (at < settings->label_count && strcmp(settings->labels[at].key, label.key) != 0)
            at++;
        if (at == MAX_HOST_LABELS)
            return FAIL(error, "there are too many labels; the limit is %d", MAX_HOST_LABELS);
        settings->labels[at] = label;
        settings->label_count += at == settings->label_count;
    }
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

static bool add_rule(struct process_rules *rules, struct process_rule rule, const char *match,
                     struct error *error)
{
    static const char *const prefixes[] = {
        [MATCH_NAME] = "name:", [MATCH_USER] = "user:", [MATCH_CGROUP] = "cgroup:"};
    rule.pattern = match;
    for (size_t kind = 0; kind < COUNT_OF(prefixes); kind++) {
        if (strncasecmp(match, prefixes[kind], strlen(prefixes[kind])) == 0) {
            rule.kind = kind;
            rule.pattern = match + strlen(prefixes[kind]);
            rule.pattern += strspn(rule.pattern, " \t");
        }
    }
    if (!*rule.pattern || (rule.pattern == match && strchr(match, ':')))
        return FAIL(error, "'%s' will not do; write name:PATTERN, user:USER or cgroup:PATTERN",
                    match);
    if (rule.kind == MATCH_USER && !find_user(rule.pattern, &rule.uid, error))
        return false;
    if (rules->count == MAX_PROCESS_RULES)
        return FAIL(error, "given too often; the limit is %d", MAX_PROCESS_RULES);
    rules->items[rules->count++] = rule;
    return true;
}

static bool parse_filter(const struct option_row *row, const char *text, void *field,
                         struct error *error)
{
    (void)row;
    return add_rule(field, (struct process_rule){0}, text, error);
}

static bool parse_service(const struct option_row *row, const char *text, void *field,
                          struct error *error)
{
    (void)row;
    struct process_rule rule = {0};
    const char *match = split_pair(text, rule.service_name, sizeof rule.service_name);
    if (!match)
        return FAIL(error, "'%s' will not do; write NAME=MATCH, such as db=user:postgres", text);
    return add_rule(field, rule, match, error);
}

static const struct option_row rows[] = {
    {"label", .value_name = "KEY=VALUE", .commands = FOR_CAPTURES, .repeats = OPTION_MERGED,
     .parse = parse_label, .help = "add a label to every sample; host=NAME replaces the host name"},
    {"service", .value_name = "NAME=MATCH", .commands = FOR_CAPTURES, .repeats = OPTION_LIST,
     .parse = parse_service, .offset = FIELD(services),
     .help = "the service_name of processes that match name:PATTERN, user:USER or cgroup:PATTERN"},
    {"include", .value_name = "MATCH", .commands = FOR_CAPTURES, .repeats = OPTION_LIST,
     .parse = parse_filter, .offset = FIELD(included),
     .help = "profile only processes that match one of these"},
    {"exclude", .value_name = "MATCH", .commands = FOR_CAPTURES, .repeats = OPTION_LIST,
     .parse = parse_filter, .offset = FIELD(excluded),
     .help = "leave out processes that match, even if they are included"},
    {"max-label-values", .value_name = "N", .fallback = "200", .commands = FOR_CAPTURES,
     .parse = parse_number, .offset = FIELD(max_values), .least = 1, .most = 1000000,
     .help = "the most values of one label in a profile; rarer ones become [other]"},
    {"max-series", .value_name = "N", .fallback = "500", .commands = FOR_CAPTURES,
     .parse = parse_number, .offset = FIELD(max_series), .least = 1, .most = 1000000,
     .help = "the most combinations of labels in a profile; rarer ones keep only their service"},
};

const struct option_group label_options = {"Labels and filters", rows, COUNT_OF(rows)};

/* One line of /proc/PID/cgroup: ID:CONTROLLERS:PATH. */
struct cgroup_line {
    char text[PATH_MAX];
    char *path;
    bool is_systemds;
};

static bool next_cgroup(const char **rest, struct cgroup_line *line)
{
    if (!**rest)
        return false;
    size_t length = strcspn(*rest, "\n");
    text_copy(line->text, LESSER(length + 1, sizeof line->text), *rest);
    *rest += length + ((*rest)[length] != '\0');
    line->path = line->text;
    strsep(&line->path, ":");
    const char *controllers = strsep(&line->path, ":");
    if (!line->path)
        line->path = line->text + strlen(line->text);
    line->is_systemds = controllers && (!*controllers || !strcmp(controllers, "name=systemd"));
    return true;
}

/* A pattern that starts with a slash matches from the root, and others at any depth. A cgroup's
 * children match with it. */
static bool matches_cgroup(const char *pattern, const char *cgroups)
{
    char folder[PATH_MAX];
    const char *below_mount = text_after(pattern, "/sys/fs/cgroup");
    text_copy(folder, sizeof folder, below_mount ? below_mount : pattern);
    for (size_t length = strlen(folder); length > 1 && folder[length - 1] == '/';)
        folder[--length] = '\0';
    for (struct cgroup_line line; next_cgroup(&cgroups, &line);)
        for (const char *at = line.path; (at = strchr(at, '/')); at++)
            if (folder[0] == '/' ? at == line.path && !fnmatch(folder, at, FNM_LEADING_DIR)
                                 : !fnmatch(folder, at + 1, FNM_LEADING_DIR))
                return true;
    return false;
}

static bool matches_name(const char *pattern, const struct process_facts *facts)
{
    /* The kernel cuts names short; that of a script is all that tells it from its interpreter. */
    bool is_cut = strlen(facts->comm) == COMM_LENGTH && text_after(pattern, facts->comm);
    return is_cut || fnmatch(pattern, facts->comm, 0) == 0 ||
           fnmatch(pattern,
                   pattern[0] == '/' ? facts->executable : path_basename(facts->executable),
                   0) == 0;
}

static const struct process_rule *first_match(const struct process_rules *rules,
                                              const struct process_facts *facts)
{
    for (const struct process_rule *rule = rules->items; rule < rules->items + rules->count; rule++)
        if (rule->kind == MATCH_USER     ? rule->uid == facts->uid
            : rule->kind == MATCH_CGROUP ? matches_cgroup(rule->pattern, facts->cgroup)
                                         : matches_name(rule->pattern, facts))
            return rule;
    return NULL;
}

bool labels_admit(const struct label_settings *settings, const struct process_facts *facts)
{
    return (!settings->included.count || first_match(&settings->included, facts)) &&
           !first_match(&settings->excluded, facts);
}

/* Where the suffix starts, if the text ends with it. */
static char *find_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t tail = strlen(suffix);
    return length > tail && strcmp(text + length - tail, suffix) == 0 ? text + length - tail : NULL;
}

/* Docker, containerd, CRI-O and Podman all put the id in the cgroup's name. */
static const char *find_container_id(const char *name)
{
    /* Those cgroups hold a container's monitor, which is outside of it. */
    if (strstr(name, "conmon"))
        return NULL;
    for (size_t run; *name; name += run + (name[run] != '\0'))
        if ((run = strspn(name, "0123456789abcdef")) == CONTAINER_ID_LENGTH)
            return name;
    return NULL;
}

/* Takes the innermost container, and the innermost unit that is not around a container. */
static void read_cgroup(struct cgroup_line *line, struct process_labels *out)
{
    char unit[LABEL_VALUE_SIZE] = "";
    for (char *rest = line->path; rest;) {
        char *name = strsep(&rest, "/");
        const char *id = find_container_id(name);
        if (id) {
            text_copy(out->container_id, sizeof out->container_id, id);
            unit[0] = '\0';
        } else if (find_suffix(name, ".service") || find_suffix(name, ".scope")) {
            text_copy(unit, sizeof unit, name);
        }
    }
    if (line->is_systemds && unit[0])
        text_copy(out->unit, sizeof out->unit, unit);
}

static void derive_service_name(const struct process_facts *facts, struct process_labels *out)
{
    char *name = out->service_name;
    char *end;
    if (find_suffix(out->unit, ".service")) {
        /* Instances of a template are one service. */
        text_copy(name, LABEL_VALUE_SIZE, out->unit);
        end = name[0] != '@' && strchr(name, '@') ? strchr(name, '@') : strrchr(name, '.');
    } else if (out->container_id[0]) {
        text_copy(name, SHORT_ID_LENGTH + 1, out->container_id);
        end = NULL;
    } else if (*path_basename(facts->executable)) {
        text_copy(name, LABEL_VALUE_SIZE, path_basename(facts->executable));
        end = find_suffix(name, " (deleted)");
    } else {
        /* Kernel threads have a number after a slash: kworker/3:1. */
        text_copy(name, LABEL_VALUE_SIZE, facts->comm[0] ? facts->comm : "unknown_service");
        end = strchr(name + 1, '/');
    }
    if (end)
        *end = '\0';
}

void labels_describe(const struct label_settings *settings, const struct process_facts *facts,
                     struct process_labels *out)
{
    *out = (struct process_labels){{0}};
    const char *cgroups = facts->cgroup;
    for (struct cgroup_line line; next_cgroup(&cgroups, &line);)
        read_cgroup(&line, out);
    const struct process_rule *rule = first_match(&settings->services, facts);
    const char *given = rule                     ? rule->service_name
                        : settings->service_name ? settings->service_name
                                                 : facts->otel_service_name;
    if (*given)
        text_copy(out->service_name, sizeof out->service_name, given);
    else
        derive_service_name(facts, out);
    text_make_printable(out->service_name);
    text_make_printable(out->unit);
}
