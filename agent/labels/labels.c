#include "agent/labels/labels.h"

#include <fnmatch.h>
#include <limits.h>

#include "compat/text.h"

#define COMM_LENGTH 15
#define CONTAINER_ID_LENGTH 64
#define SHORT_ID_LENGTH 12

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
    text_copy(line->text, MIN(length + 1, sizeof line->text), *rest);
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
        if (rule->kind == MATCH_USER           ? rule->uid == facts->uid
            : rule->kind == MATCH_COMMAND_LINE ? facts->command_lines >> rule->command_line & 1
            : rule->kind == MATCH_CGROUP       ? matches_cgroup(rule->pattern, facts->cgroup)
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
    const char *given = rule                        ? rule->service_name
                        : settings->service_name[0] ? settings->service_name
                                                    : facts->otel_service_name;
    if (*given)
        text_copy(out->service_name, sizeof out->service_name, given);
    else
        derive_service_name(facts, out);
    text_make_printable(out->service_name);
    text_make_printable(out->unit);
}
