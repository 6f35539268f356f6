#include "agent/report/times.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "agent/options/option.h"
#include "compat/quantity.h"

#define SECONDS_PER_DAY 86400
#define OLDEST_AGE (INT64_C(36500) * SECONDS_PER_DAY * NS_PER_SECOND)

struct parsed_time {
    struct tm fields;
    int64_t nanoseconds;
    bool has_date, has_zone;
    int offset; /* seconds east of UTC */
};

static bool take(const char **at, const char *any_of)
{
    bool is_there = **at && strchr(any_of, **at);
    *at += is_there;
    return is_there;
}

static bool take_number(const char **at, int least_digits, int most_digits, int most, int *number)
{
    int digits = 0;
    for (*number = 0; digits < most_digits && isdigit((unsigned char)**at); digits++)
        *number = *number * 10 + *(*at)++ - '0';
    return digits >= least_digits && *number <= most;
}

static bool take_date(const char **at, struct tm *date)
{
    if (!take_number(at, 4, 4, 2200, &date->tm_year) || !take(at, "-") ||
        !take_number(at, 1, 2, 12, &date->tm_mon) || !take(at, "-") ||
        !take_number(at, 1, 2, 31, &date->tm_mday))
        return false;
    date->tm_year -= 1900;
    date->tm_mon--;
    struct tm normal = *date;
    return timegm(&normal) >= 0 && normal.tm_mday == date->tm_mday && normal.tm_mon == date->tm_mon;
}

static bool take_clock(const char **at, struct parsed_time *moment)
{
    struct tm *clock = &moment->fields;
    if (!take_number(at, 1, 2, 23, &clock->tm_hour) || !take(at, ":") ||
        !take_number(at, 2, 2, 59, &clock->tm_min))
        return false;
    if (!take(at, ":"))
        return true;
    if (!take_number(at, 2, 2, 60, &clock->tm_sec))
        return false;
    if (take(at, ".,"))
        for (int64_t worth = NS_PER_SECOND / 10; isdigit((unsigned char)**at); worth /= 10)
            moment->nanoseconds += (*(*at)++ - '0') * worth;
    return true;
}

static bool take_zone(const char *at, struct parsed_time *moment)
{
    at += strspn(at, " ");
    moment->has_zone = *at;
    if (!*at || !strcasecmp(at, "Z") || !strcasecmp(at, "UTC") || !strcasecmp(at, "GMT"))
        return true;
    /* Reports print times with the local zone's name, and those get pasted. */
    if (!strcasecmp(at, tzname[0]) || !strcasecmp(at, tzname[1])) {
        moment->has_zone = false;
        moment->fields.tm_isdst = strcasecmp(at, tzname[0]) != 0;
        return true;
    }
    int sign = *at == '-' ? -1 : 1;
    int hours;
    int minutes = 0;
    if (!take(&at, "+-") || !take_number(&at, 2, 2, 23, &hours) ||
        ((take(&at, ":") || *at) && !take_number(&at, 2, 2, 59, &minutes)))
        return false;
    moment->offset = sign * (hours * 3600 + minutes * 60);
    return !*at;
}

static bool read_moment(const char *at, struct parsed_time *moment)
{
    *moment = (struct parsed_time){.fields.tm_isdst = -1};
    moment->has_date = at[strspn(at, "0123456789")] == '-';
    if (moment->has_date && !take_date(&at, &moment->fields))
        return false;
    if (moment->has_date && !*at)
        return true;
    return (!moment->has_date || take(&at, "Tt ")) && take_clock(&at, moment) &&
           take_zone(at, moment);
}

static int64_t time_of(struct parsed_time moment)
{
    time_t seconds =
        moment.has_zone ? timegm(&moment.fields) - moment.offset : mktime(&moment.fields);
    return seconds * NS_PER_SECOND + moment.nanoseconds;
}

/* The time of day on the date of `anchor`, moved by some days. */
static int64_t time_near(struct parsed_time moment, int64_t anchor, int days)
{
    time_t seconds = anchor / NS_PER_SECOND + moment.offset;
    struct tm date;
    (moment.has_zone ? gmtime_r : localtime_r)(&seconds, &date);
    moment.fields.tm_year = date.tm_year;
    moment.fields.tm_mon = date.tm_mon;
    moment.fields.tm_mday = date.tm_mday + days;
    return time_of(moment);
}

/* A time of day is the first such after `after`, or with 0 the last one up to now. */
static bool parse_time(const char *text, int64_t now, int64_t after, int64_t *time,
                       struct error *error)
{
    static const struct option_row ages = {.most = OLDEST_AGE};
    struct parsed_time moment;
    int64_t age = 0;
    /* A bare number could as well be an hour, a year or a Unix time. */
    bool has_unit = *text && isalpha((unsigned char)text[strlen(text) - 1]);
    struct quantity read;
    if (quantity_parse(QUANTITY_DURATION, text + (*text == '-'), &read) && read.lone_m == 'M')
        return FAIL(error, "'%s' could mean minutes or months; write %gmin or %gmonths", text,
                    read.lone_m_number, read.lone_m_number);
    if (!strcasecmp(text, "now") ||
        (has_unit && parse_duration(&ages, text + (*text == '-'), &age, error))) {
        *time = now - age;
    } else if (!read_moment(text, &moment)) {
        return FAIL(error,
                    "'%s' is not a time; write 15m, 03:10, '2026-03-01 03:10' or "
                    "2026-03-01T03:10:00Z",
                    text);
    } else if (moment.has_date) {
        *time = time_of(moment);
    } else if (after) {
        *time = time_near(moment, after, time_near(moment, after, 0) < after);
    } else {
        *time = time_near(moment, now, -(time_near(moment, now, 0) > now));
    }
    *time = MAX(*time, 1);
    return true;
}

bool time_range_parse(const char *since, const char *until, int64_t now, struct time_range *range,
                      struct error *error)
{
    tzset();
    *range = ALL_TIME;
    if ((since && !parse_time(since, now, 0, &range->since, error)) ||
        (until && !parse_time(until, now, range->since, &range->until, error)))
        return false;
    return range->since <= range->until ||
           FAIL(error, "'%s' is later than '%s'; give the earlier time first", since, until);
}

bool time_range_takes(struct time_range range, int64_t start, int64_t end)
{
    if (!start)
        return !range.since && range.until == NEVER;
    int64_t shared = MIN(end, range.until) - MAX(start, range.since);
    return shared >= MIN(end - start, range.until - range.since) / 2;
}
