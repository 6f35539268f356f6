#include "compat/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "compat/clock.h"

#define MINUTE (60 * NS_PER_SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

struct unit {
    int64_t worth;
    const char *symbol; /* as it is printed; NULL for a unit that is only read */
    const char *spellings[7];
};

/* From small to large, ending with a worth of 0. */
static const struct unit size_units[] = {
    {1, "", {"", "b", "byte", "bytes"}},
    {KIB, "K", {"k", "kb", "ki", "kib", "kilobyte", "kilobytes"}},
    {MIB, "M", {"m", "mb", "mi", "mib", "megabyte", "megabytes"}},
    {KIB * MIB, "G", {"g", "gb", "gi", "gib", "gigabyte", "gigabytes"}},
    {MIB * MIB, "T", {"t", "tb", "ti", "tib", "terabyte", "terabytes"}},
    {0},
};

static const struct unit duration_units[] = {
    {NS_PER_MS, "ms", {"ms", "msec", "msecs", "millis", "millisecond", "milliseconds"}},
    {NS_PER_SECOND, "s", {"", "s", "sec", "secs", "second", "seconds"}},
    {MINUTE, "m", {"m", "min", "mins", "minute", "minutes"}},
    {HOUR, "h", {"h", "hr", "hrs", "hour", "hours"}},
    {DAY, "d", {"d", "day", "days"}},
    {7 * DAY, NULL, {"w", "wk", "wks", "week", "weeks"}},
    {30 * DAY, NULL, {"mo", "mos", "mon", "month", "months"}},
    {365 * DAY, NULL, {"y", "yr", "yrs", "year", "years"}},
    {0},
};

static const struct unit *units_of(enum quantity_kind kind)
{
    return kind == QUANTITY_SIZE ? size_units : duration_units;
}

static int64_t unit_worth(const struct unit *unit, const char *word, size_t length)
{
    for (; unit->worth; unit++)
        for (const char *const *known = unit->spellings; *known; known++)
            if (strlen(*known) == length && strncasecmp(*known, word, length) == 0)
                return unit->worth;
    return 0;
}

/* Skips what stands between the terms of "1 hour, 30 minutes" or "1 hour and 30 minutes". */
static const char *next_term(const char *at)
{
    at += strspn(at, ", \t");
    return strncasecmp(at, "and ", 4) == 0 ? at + 4 : at;
}

bool quantity_parse(enum quantity_kind kind, const char *text, struct quantity *out)
{
    *out = (struct quantity){0};
    bool has_clock_unit = false;
    const char *at = text += strspn(text, " \t");
    do {
        char *end;
        double number = strtod(at, &end);
        if (end == at || end != at + strspn(at, "0123456789."))
            return false;
        const char *word = end + strspn(end, " \t");
        size_t length = 0;
        while (isalpha((unsigned char)word[length]))
            length++;
        int64_t worth = unit_worth(units_of(kind), word, length);
        /* Only a term that stands alone may lack its unit. */
        if (!worth || (!length && (at != text || *word)))
            return false;
        out->amount += number * (double)worth;
        out->has_unit = length;
        has_clock_unit |= worth == HOUR || worth == NS_PER_SECOND;
        if (worth == MINUTE && length == 1) {
            out->lone_m = *word;
            out->lone_m_number = number;
        }
        at = next_term(word + length);
    } while (*at);
    if (has_clock_unit)
        out->lone_m = '\0';
    return true;
}

void quantity_print(enum quantity_kind kind, int64_t amount, struct buffer *out)
{
    int64_t shown = 0;
    const char *symbol = "";
    for (const struct unit *unit = units_of(kind); amount && unit->symbol; unit++) {
        if (amount % unit->worth == 0) {
            shown = amount / unit->worth;
            symbol = unit->symbol;
        }
    }
    buffer_printf(out, "%" PRId64 "%s", shown, symbol);
}
