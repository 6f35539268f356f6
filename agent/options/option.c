#include "agent/options/option.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "compat/clock.h"

struct unit {
    const char *suffixes[4];
    int64_t worth;
};

/* From small to large, ending with a worth of 0. */
static const struct unit size_units[] = {
    {{"", "b"}, 1},
    {{"K", "kb", "kib"}, KIB},
    {{"M", "mb", "mib"}, MIB},
    {{"G", "gb", "gib"}, 1024 * MIB},
    {{NULL}, 0},
};

static const struct unit duration_units[] = {
    {{"ms"}, NS_PER_MS},
    {{"s", "", "sec"}, NS_PER_SECOND},
    {{"m", "min"}, 60 * NS_PER_SECOND},
    {{"h"}, 3600 * NS_PER_SECOND},
    {{"d"}, 86400 * NS_PER_SECOND},
    {{NULL}, 0},
};

bool parse_switch(const struct option_row *row, const char *text, void *field, struct error *error)
{
    (void)row;
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *(bool *)field = i % 2;
            return true;
        }
    }
    return FAIL(error, "'%s' is neither yes nor no; write one of those", text);
}

bool parse_text(const struct option_row *row, const char *text, void *field, struct error *error)
{
    if (!*text)
        return FAIL(error, "the value is empty; give a %s", row->value_name);
    *(const char **)field = text;
    return true;
}

bool parse_text_list(const struct option_row *row, const char *text, void *field,
                     struct error *error)
{
    struct text_list *list = field;
    if (list->count == MAX_LIST_ITEMS)
        return FAIL(error, "given too often; the limit is %d", MAX_LIST_ITEMS);
    return parse_text(row, text, &list->items[list->count++], error);
}

bool parse_choice(const struct option_row *row, const char *text, void *field, struct error *error)
{
    AUTO_BUFFER struct buffer known = {0};
    for (int i = 0; row->choices[i]; i++) {
        if (strcasecmp(text, row->choices[i]) == 0) {
            *(int *)field = i;
            return true;
        }
        buffer_printf(&known, "%s%s",
                      !i                    ? ""
                      : row->choices[i + 1] ? ", "
                                            : " or ",
                      row->choices[i]);
    }
    return FAIL(error, "'%s' is not a choice; use %s", text, known.data);
}

bool parse_number(const struct option_row *row, const char *text, void *field, struct error *error)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < row->least || number > row->most)
        return FAIL(error, "'%s' will not do; give a whole number from %" PRId64 " to %" PRId64,
                    text, row->least, row->most);
    *(int64_t *)field = number;
    return true;
}

static int64_t unit_worth(const struct unit *units, const char *suffix, size_t length)
{
    for (; units->worth; units++)
        for (const char *const *known = units->suffixes; *known; known++)
            if (strlen(*known) == length && strncasecmp(*known, suffix, length) == 0)
                return units->worth;
    return 0;
}

/* The sum of terms such as "1h" and "30m", or -1. Only a lone term may lack its unit. */
static double sum_terms(const char *text, const struct unit *units)
{
    double sum = 0;
    const char *at = text;
    do {
        char *end;
        double number = strtod(at, &end);
        if (end == at || end != at + strspn(at, "0123456789."))
            return -1;
        const char *suffix = end + strspn(end, " ");
        size_t length = 0;
        while (isalpha((unsigned char)suffix[length]))
            length++;
        int64_t worth = unit_worth(units, suffix, length);
        if (!worth || (!length && (at != text || *suffix)))
            return -1;
        sum += number * (double)worth;
        at = suffix + length + strspn(suffix + length, " ");
    } while (*at);
    return sum;
}

static void describe(int64_t amount, const struct unit *units, struct buffer *out)
{
    int64_t shown = 0;
    const char *suffix = "";
    for (; amount && units->worth; units++) {
        if (amount % units->worth == 0) {
            shown = amount / units->worth;
            suffix = units->suffixes[0];
        }
    }
    buffer_printf(out, "%" PRId64 "%s", shown, suffix);
}

static bool parse_amount(const struct option_row *row, const char *text, const struct unit *units,
                         const char *what, int64_t *field, struct error *error)
{
    double amount = sum_terms(text, units);
    if (amount >= (double)row->least && amount <= (double)row->most) {
        *field = (int64_t)(amount + 0.5);
        return true;
    }
    AUTO_BUFFER struct buffer range = {0};
    describe(row->least, units, &range);
    buffer_printf(&range, " to ");
    describe(row->most, units, &range);
    return FAIL(error, "'%s' will not do; give %s, from %s", text, what, range.data);
}

bool parse_size(const struct option_row *row, const char *text, void *field, struct error *error)
{
    return parse_amount(row, text, size_units, "a size in bytes, K, M or G", field, error);
}

bool parse_duration(const struct option_row *row, const char *text, void *field,
                    struct error *error)
{
    return parse_amount(row, text, duration_units, "a duration such as 500ms, 30s, 5m or 2h", field,
                        error);
}
