#include "agent/options/option.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "compat/memory.h"
#include "compat/quantity.h"

#define MONTHS_IN_YEAR 12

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

bool parse_frequency(const struct option_row *row, const char *text, void *field,
                     struct error *error)
{
    char *end;
    double number = strtod(text, &end);
    const char *unit = end + strspn(end, " ");
    number *= strcasecmp(unit, "kHz") == 0 ? 1000 : strcasecmp(unit, "Hz") == 0;
    AUTO_FREE char *plain = format_string("%g", number);
    return parse_number(row, number ? plain : text, field, error);
}

static bool parse_quantity(const struct option_row *row, const char *text, enum quantity_kind kind,
                           const char *what, int64_t *field, struct error *error)
{
    struct quantity read;
    if (quantity_parse(kind, text, &read) && read.amount >= (double)row->least &&
        read.amount <= (double)row->most) {
        *field = (int64_t)(read.amount + 0.5);
        return true;
    }
    AUTO_BUFFER struct buffer range = {0};
    quantity_print(kind, row->least, &range);
    buffer_printf(&range, " to ");
    quantity_print(kind, row->most, &range);
    return FAIL(error, "'%s' will not do; give %s, from %s", text, what, range.data);
}

bool parse_size(const struct option_row *row, const char *text, void *field, struct error *error)
{
    return parse_quantity(row, text, QUANTITY_SIZE, "a size in bytes, K, M or G", field, error);
}

bool parse_disk_size(const struct option_row *row, const char *text, void *field,
                     struct error *error)
{
    struct quantity read;
    if (quantity_parse(QUANTITY_SIZE, text, &read) && !read.has_unit && read.amount > 0 &&
        read.amount < MIB)
        return FAIL(error, "'%s' has no unit; write %gM for megabytes, or %gB if you mean bytes",
                    text, read.amount, read.amount);
    return parse_size(row, text, field, error);
}

bool parse_duration(const struct option_row *row, const char *text, void *field,
                    struct error *error)
{
    return parse_quantity(row, text, QUANTITY_DURATION, "a duration such as 500ms, 30s, 5m or 2h",
                          field, error);
}

bool parse_age(const struct option_row *row, const char *text, void *field, struct error *error)
{
    struct quantity read;
    bool is_read = quantity_parse(QUANTITY_DURATION, text, &read);
    if (is_read && !read.has_unit && read.amount > 0)
        return FAIL(error, "'%s' has no unit; write %sd for days, %sh for hours or %ss for seconds",
                    text, text, text, text);
    if (is_read && (read.lone_m == 'M' || (read.lone_m && read.lone_m_number <= MONTHS_IN_YEAR)))
        return FAIL(error, "'%s' could mean minutes or months; write %gmin or %gmonths", text,
                    read.lone_m_number, read.lone_m_number);
    return parse_quantity(row, text, QUANTITY_DURATION, "an age such as 12h, 30 days or 2w", field,
                          error);
}
