#include "export/report/filter.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "compat/proc.h"
#include "compat/text.h"
#include "export/report/qualifiers.h"

void filter_add_condition(struct filter *filter, const char *text)
{
    int length = (int)strcspn(text, "=");
    bool is_negated = length && text[length - 1] == '!';
    ARRAY_PUSH(filter->conditions,
               (struct condition){format_string("%.*s", length - is_negated, text),
                                  text + length + 1, is_negated});
}

void pattern_set(struct pattern *pattern, const char *text)
{
    pattern->text = text;
    /* As expressions, "[truncated]" and "operator()" would match far more than themselves. */
    bool is_name = text && (strstr(text, "()") || strstr(text, "[]") ||
                            (*text == '[' && strchr(text, ']') == text + strlen(text) - 1));
    pattern->is_regex =
        text && !is_name && regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB) == 0;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern->is_regex)
        regfree(&pattern->regex);
}

void filter_free(struct filter *filter)
{
    ARRAY_EACH (condition, filter->conditions)
        free(condition->key);
    ARRAY_FREE(filter->conditions);
    pattern_free(&filter->focus);
    pattern_free(&filter->ignore);
    string_table_free(&filter->names);
    ARRAY_FREE(filter->marks);
}

void filter_describe(const struct filter *filter, struct buffer *out)
{
    ARRAY_EACH (condition, filter->conditions)
        buffer_printf(out, "%s %s%s=%s", condition == filter->conditions.items ? " where" : ",",
                      condition->key, condition->is_negated ? "!" : "", condition->value);
    if (filter->focus.text)
        buffer_printf(out, " in stacks with '%s'", filter->focus.text);
    if (filter->ignore.text)
        buffer_printf(out, " %s without '%s'", filter->focus.text ? "and" : "in stacks",
                      filter->ignore.text);
}

const char *label_value(const struct profile *profile, const struct profile_label *label,
                        char room[LABEL_NUMBER_SIZE])
{
    if (label->text)
        return profile_text(profile, label->text);
    snprintf(room, LABEL_NUMBER_SIZE, "%" PRId64, label->number);
    return room;
}

const char *label_lookup(const struct profile *profile, uint32_t label_set, const char *key,
                         char room[LABEL_NUMBER_SIZE])
{
    static const char *const short_forms[][2] = {
        {"service", LABEL_SERVICE}, {"thread", LABEL_THREAD}, {"container", LABEL_CONTAINER}};
    struct profile_label_set set = profile->label_sets.items[label_set];
    for (uint32_t i = set.first_label; i < set.first_label + set.label_count; i++)
        if (strcmp(profile_text(profile, profile->labels.items[i].key), key) == 0)
            return label_value(profile, &profile->labels.items[i], room);
    for (size_t i = 0; i < COUNT_OF(short_forms); i++)
        if (strcmp(key, short_forms[i][0]) == 0)
            return profile_text(profile, profile_label_text(profile, label_set, short_forms[i][1]));
    return "";
}

static bool is_value(const char *wanted, const char *value)
{
    return strcmp(value, wanted) == 0 || (*value && !fnmatch(wanted, value, 0));
}

static bool is_met(const struct condition *condition, const struct profile *profile,
                   uint32_t label_set)
{
    char room[LABEL_NUMBER_SIZE];
    const char *value = label_lookup(profile, label_set, condition->key, room);
    if (*value || strcmp(condition->key, GROUP_PROCESS) != 0)
        return is_value(condition->value, value) != condition->is_negated;
    const char *comm = label_lookup(profile, label_set, LABEL_COMM, room);
    bool is_cut = strlen(comm) == TASK_NAME_SIZE - 1 && text_after(condition->value, comm);
    return (is_cut || is_value(condition->value, comm) ||
            is_value(condition->value, label_lookup(profile, label_set, LABEL_PID, room))) !=
           condition->is_negated;
}

/* K=A and K=B are alternatives, since no sample could meet both. */
static bool are_alternatives(const struct condition *a, const struct condition *b)
{
    return a == b || (!a->is_negated && !b->is_negated && strcmp(a->key, b->key) == 0);
}

bool filter_takes_labels(const struct filter *filter, const struct profile *profile,
                         uint32_t label_set)
{
    ARRAY_EACH (condition, filter->conditions) {
        bool holds = false;
        ARRAY_EACH (other, filter->conditions)
            holds |= are_alternatives(condition, other) && is_met(other, profile, label_set);
        if (!holds)
            return false;
    }
    return true;
}

bool pattern_matches(const struct pattern *pattern, const char *name)
{
    return pattern->text && (strstr(name, pattern->text) ||
                             (pattern->is_regex && !regexec(&pattern->regex, name, 0, NULL, 0)));
}

static unsigned mark_name(struct filter *filter, const char *name)
{
    uint32_t number = string_table_add(&filter->names, name);
    if (number > filter->marks.count)
        ARRAY_PUSH(filter->marks, (pattern_matches(&filter->focus, name) ? MARK_FOCUSED : 0) |
                                      (pattern_matches(&filter->ignore, name) ? MARK_IGNORED : 0));
    return number ? filter->marks.items[number - 1] : 0;
}

unsigned filter_mark_location(struct filter *filter, const struct profile *profile,
                              uint32_t location)
{
    const struct profile_location *place = &profile->locations.items[location];
    unsigned marks = 0;
    for (uint32_t i = 0; i < place->line_count; i++) {
        const struct profile_function *function =
            &profile->functions.items[profile->lines.items[place->first_line + i].function];
        marks |= mark_name(filter, profile_text(profile, function->name));
        const char *focus = filter->focus.text, *ignore = filter->ignore.text;
        if (focus && is_qualified_name_of(focus, profile, location, function))
            marks |= MARK_FOCUSED;
        if (ignore && is_qualified_name_of(ignore, profile, location, function))
            marks |= MARK_IGNORED;
    }
    return marks;
}

bool filter_takes_stack(const struct filter *filter, unsigned marks)
{
    return !(marks & MARK_IGNORED) && (!filter->focus.text || marks & MARK_FOCUSED);
}
