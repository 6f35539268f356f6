#include "agent/report/times.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "agent/report/moment.h"
#include "compat/quantity.h"
#include "compat/text.h"
#include "export/store.h"

#define DAY (86400 * NS_PER_SECOND)
#define OLDEST_AGE (36500 * DAY)

/* What a text stands for. */
struct period {
    int64_t start, end;
    bool
        is_whole; /* a day or a window, which a range includes; else an instant and its precision */
};

/* With the date of `anchor`, moved by some days. */
static struct moment on_day(struct moment moment, int64_t anchor, int days)
{
    time_t seconds = anchor / NS_PER_SECOND + moment.offset;
    struct tm date;
    (moment.has_zone ? gmtime_r : localtime_r)(&seconds, &date);
    moment.fields.tm_year = date.tm_year;
    moment.fields.tm_mon = date.tm_mon;
    moment.fields.tm_mday = date.tm_mday + days;
    moment.fields.tm_wday = (date.tm_wday + 7 + days % 7) % 7;
    return moment;
}

static int64_t time_of(struct moment moment)
{
    time_t seconds =
        moment.has_zone ? timegm(&moment.fields) - moment.offset : mktime(&moment.fields);
    return seconds * NS_PER_SECOND + moment.nanoseconds;
}

/* What is left out makes it the latest such time; a bare time of day, the first one after `after`
 * if that is not 0. */
static struct moment completed(struct moment moment, int64_t now, int64_t after)
{
    struct moment today = on_day(moment, now, 0);
    if (moment.has_day && !moment.has_year) {
        moment.fields.tm_year = today.fields.tm_year;
        moment.fields.tm_year -= time_of(moment) > now + DAY;
    }
    if (moment.has_day)
        return moment;
    if (moment.has_days_back)
        return on_day(moment, now, -moment.days_back);
    if (moment.has_weekday) {
        int back = (today.fields.tm_wday + 7 - moment.fields.tm_wday) % 7;
        bool is_week_ago = !back && (moment.is_last || (!after && time_of(today) > now));
        return on_day(moment, now, is_week_ago ? -7 : -back);
    }
    return after ? on_day(moment, after, time_of(on_day(moment, after, 0)) < after)
                 : on_day(moment, now, -(time_of(today) > now));
}

static struct period period_of(struct moment moment)
{
    int64_t start = time_of(moment);
    moment.fields.tm_mday++;
    moment.fields.tm_isdst = -1;
    return (struct period){start, moment.has_clock ? start + moment.precision : time_of(moment),
                           !moment.has_clock};
}

static const char *after_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 ? text + length + strspn(text + length, " ") : text;
}

/* "15m", "-15m", "now-15m", "15 minutes ago", "an hour ago" or "last hour". */
static bool read_age(const char *text, struct quantity *age)
{
    text = after_word(after_word(after_word(text, "now"), "-"), "last ");
    text = after_word(after_word(text, "a "), "an ");
    int length = (int)strlen(text);
    length -= length > 3 && strcasecmp(text + length - 3, "ago") == 0 ? 3 : 0;
    /* "Mon" is a weekday, and no month. */
    bool is_one = isalpha((unsigned char)*text) && length >= 3 &&
                  strncasecmp(text, "mon ", 4) != 0 && strcasecmp(text, "mon") != 0;
    AUTO_FREE char *plain = format_string("%s%.*s", is_one ? "1" : "", length, text);
    return quantity_parse(QUANTITY_DURATION, plain, age) && age->has_unit &&
           age->amount <= (double)OLDEST_AGE;
}

/* After an '@'; or as 10 digits, or 13 for milliseconds, which nothing else has. */
static bool read_unix_time(const char *text, int64_t *time)
{
    const char *number = text + (*text == '@');
    size_t digits = strspn(number, "0123456789");
    char *end;
    long double seconds = strtold(number, &end) / (digits == 13 ? 1000 : 1);
    if (*end || !digits || (number == text && digits != 10 && digits != 13) || seconds > 4e9)
        return false;
    *time = (int64_t)(seconds * NS_PER_SECOND);
    return true;
}

static bool parse_time(const char *given, int64_t now, int64_t after, struct period *out,
                       struct error *error)
{
    AUTO_FREE char *copy = copy_string(given);
    const char *text = text_trim(copy);
    struct quantity age = {0};
    struct moment moment;
    struct entry entry;
    int64_t time;
    if (strcasecmp(text, "now") == 0 || read_age(text, &age)) {
        if (age.lone_m == 'M')
            return FAIL(error, "'%s' could mean minutes or months; write %gmin or %gmonths", text,
                        age.lone_m_number, age.lone_m_number);
        time = now - (int64_t)age.amount;
        *out = (struct period){time, time};
    } else if (read_unix_time(text, &time)) {
        *out = (struct period){time, time + NS_PER_SECOND};
    } else if (entry_parse(path_basename(text), &entry)) {
        *out = (struct period){entry.time_ns, entry.time_ns + entry.duration_ns, true};
    } else if (moment_parse(text, &moment)) {
        *out = period_of(completed(moment, now, after));
    } else {
        return FAIL(error,
                    "'%s' is not a time; write 15m, 03:10, 'yesterday 22:00', '2026-03-01 03:10' "
                    "or 2026-03-01T03:10:00+01:00",
                    given);
    }
    return true;
}

bool time_range_parse(const char *since, const char *until, int64_t now, struct time_range *range,
                      struct error *error)
{
    tzset();
    *range = ALL_TIME;
    struct period period;
    if (since && !parse_time(since, now, 0, &period, error))
        return false;
    range->since = since ? MAX(period.start, 1) : 0;
    if (!until)
        return true;
    if (!parse_time(until, now, range->since, &period, error))
        return false;
    range->until =
        MAX(period.is_whole || period.start == range->since ? period.end : period.start, 1);
    return range->since < range->until ||
           FAIL(error, "'%s' is %s '%s'; give the earlier time first", since,
                range->since == range->until ? "no earlier than" : "later than", until);
}

bool time_range_takes(struct time_range range, int64_t start, int64_t end)
{
    if (!start)
        return !range.since && range.until == NEVER;
    int64_t shared = MIN(end, range.until) - MAX(start, range.since);
    return shared >= MIN(end - start, range.until - range.since) / 2;
}
