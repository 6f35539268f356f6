#include "agent/capture/trigger_rules.h"

#include <signal.h>
#include <string.h>
#include <strings.h>

#include "compat/clock.h"
#include "compat/quantity.h"
#include "compat/text.h"

#define FIELD(name) offsetof(struct trigger_settings, name)
#define DAY (86400 * NS_PER_SECOND)
#define USUAL_GROWTH_PERIOD (60 * NS_PER_SECOND)
#define SPACES " \t"

static bool fail_with_choices(const char *text, const char *cause, struct error *error)
{
    return FAIL(error,
                "'%.100s' %s; write one like 'cpu > 90%% for 10s', 'iowait > 20%%', 'load > 8', "
                "'memory > 30G', 'memory growth > 1G in 5m', 'service NAME cpu > 150%%', "
                "'service NAME memory growth > 100M in 1m' or 'signal USR1'",
                text, cause);
}

/* Moves past the word, in any case, and past what may join it to the next. */
static bool take_word(char **at, const char *word)
{
    size_t length = strlen(word);
    if (strncasecmp(*at, word, length) != 0 || !strchr(SPACES ":=_-", (*at)[length]))
        return false;
    *at += length + strspn(*at + length, SPACES ":=_-");
    return true;
}

static bool parse_signal(char *at, struct trigger_rule *rule)
{
    bool is_announced = take_word(&at, "signal");
    at += strncasecmp(at, "SIG", 3) == 0 ? 3 : 0;
    rule->metric = TRIGGER_SIGNAL;
    rule->signal = strcasecmp(at, "USR2") == 0 ? SIGUSR2 : SIGUSR1;
    return rule->signal == SIGUSR2 || strcasecmp(at, "USR1") == 0 || (is_announced && !*at);
}

static bool parse_metric(char *at, struct trigger_rule *rule)
{
    if (take_word(&at, "service")) {
        size_t length = strcspn(at, SPACES);
        memcpy(rule->service, at, length);
        at += length + strspn(at + length, SPACES);
    }
    if (take_word(&at, "cpu"))
        rule->metric = TRIGGER_CPU;
    else if (take_word(&at, "memory") || take_word(&at, "rss"))
        rule->metric = take_word(&at, "growth") ? TRIGGER_MEMORY_GROWTH : TRIGGER_MEMORY;
    else if (!*rule->service && take_word(&at, "iowait"))
        rule->metric = TRIGGER_IOWAIT;
    else if (!*rule->service && take_word(&at, "load"))
        rule->metric = TRIGGER_LOAD;
    else
        return false;
    return !*at;
}

/* Cuts "for 10s" and its like off the end. */
static bool cut_period(char *text, struct trigger_rule *rule)
{
    static const char *const joiners[] = {" for ", " in ", " within "};
    rule->period = rule->metric == TRIGGER_MEMORY_GROWTH ? USUAL_GROWTH_PERIOD : 0;
    for (size_t i = 0; i < COUNT_OF(joiners); i++) {
        char *joiner = strcasestr(text, joiners[i]);
        struct quantity period;
        if (!joiner)
            continue;
        *joiner = '\0';
        if (!quantity_parse(QUANTITY_DURATION, text_trim(joiner + strlen(joiners[i])), &period) ||
            period.amount <= 0 || period.amount > DAY)
            return false;
        rule->period = (int64_t)period.amount;
    }
    return true;
}

static bool parse_threshold(const char *text, struct trigger_rule *rule)
{
    if (rule->metric == TRIGGER_MEMORY || rule->metric == TRIGGER_MEMORY_GROWTH) {
        struct quantity size;
        bool is_size = quantity_parse(QUANTITY_SIZE, text, &size) && size.has_unit;
        rule->threshold = is_size ? size.amount : 0;
        return is_size;
    }
    char *end;
    rule->threshold = strtod(text, &end);
    bool is_number = end > text && rule->threshold >= 0;
    end += strspn(end, SPACES);
    if (rule->metric == TRIGGER_LOAD)
        return is_number && !*end;
    return is_number && !end[*end == '%'] && (*rule->service || rule->threshold < 100);
}

bool trigger_rule_parse(const char *text, struct trigger_rule *rule, struct error *error)
{
    *rule = (struct trigger_rule){.text = ""};
    char copy[sizeof rule->text];
    if (strlen(text) >= sizeof copy)
        return FAIL(error, "the rule is too long; the limit is %zu characters", sizeof copy - 1);
    text_copy(copy, sizeof copy, text);
    char *words = text_trim(copy);
    text_copy(rule->text, sizeof rule->text, words);
    char *limit = strchr(words, '>');
    if (!limit)
        return parse_signal(words, rule) || fail_with_choices(text, "is no rule", error);
    *limit++ = '\0';
    limit += *limit == '=';
    if (!parse_metric(text_trim(words), rule))
        return fail_with_choices(text, "names nothing that can be watched", error);
    if (!cut_period(limit, rule))
        return fail_with_choices(text, "needs a time of up to a day", error);
    return parse_threshold(text_trim(limit), rule) ||
           fail_with_choices(text, "has no limit that can be passed", error);
}

static bool parse_rule(const struct option_row *row, const char *text, void *field,
                       struct error *error)
{
    (void)row;
    struct trigger_rules *rules = field;
    if (rules->count == MAX_TRIGGERS)
        return FAIL(error, "given too often; the limit is %d", MAX_TRIGGERS);
    return trigger_rule_parse(text, &rules->items[rules->count++], error);
}

static const struct option_row rows[] = {
    {.name = "trigger",
     .value_name = "RULE",
     .commands = FOR_RUN,
     .repeats = OPTION_LIST,
     .parse = parse_rule,
     .offset = FIELD(rules),
     .help =
         "take a fast capture, with waiting, on 'cpu > 90% for 10s', 'load > 8', 'iowait > 20%', "
         "'service NAME cpu > 150%', 'service NAME memory growth > 100M in 1m' or 'signal USR1'. "
         "Repeatable"},
    {.name = "trigger-duration",
     .value_name = "TIME",
     .fallback = "10s",
     .commands = FOR_RUN,
     .parse = parse_duration,
     .offset = FIELD(duration),
     .least = 100 * NS_PER_MS,
     .most = 3600 * NS_PER_SECOND,
     .help = "the length of such a capture"},
    {.name = "trigger-frequency",
     .value_name = "HZ",
     .fallback = "99",
     .commands = FOR_RUN,
     .parse = parse_number,
     .offset = FIELD(frequency),
     .least = 1,
     .most = 20000,
     .help = "its rate, unless -F is higher"},
    {.name = "trigger-cooldown",
     .value_name = "TIME",
     .fallback = "5m",
     .commands = FOR_RUN,
     .parse = parse_duration,
     .offset = FIELD(cooldown),
     .most = 7 * DAY,
     .help = "the least time from its end to the next; longer if that is needed to stay within "
             "--max-cpu, or 1% of a core"},
};

const struct option_group trigger_options = {"Triggers", rows, COUNT_OF(rows)};
