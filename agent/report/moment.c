#include "agent/report/moment.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "compat/clock.h"

#define DIGITS "0123456789"
#define LAST_YEAR 2200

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

static size_t count_letters(const char *at)
{
    size_t length = 0;
    while (isalpha((unsigned char)at[length]))
        length++;
    return length;
}

static bool take_word(const char **at, const char *word)
{
    bool is_there = strncasecmp(*at, word, strlen(word)) == 0 && !count_letters(*at + strlen(word));
    *at += is_there ? strlen(word) : 0;
    return is_there;
}

/* Three letters of a name will do. */
static bool take_name(const char **at, const char *const *names, int *number)
{
    size_t length = count_letters(*at);
    for (int i = 0; length >= 3 && names[i]; i++) {
        if (strncasecmp(*at, names[i], length) == 0) {
            *at += length;
            *number = i;
            return true;
        }
    }
    return false;
}

static bool set_once(bool *flag)
{
    return !*flag && (*flag = true);
}

static bool take_year(const char **at, struct moment *moment)
{
    bool is_sound = take_number(at, 4, 4, LAST_YEAR, &moment->fields.tm_year);
    moment->fields.tm_year -= 1900;
    return is_sound && moment->fields.tm_year >= 70 && set_once(&moment->has_year);
}

static bool take_month(const char **at, struct moment *moment)
{
    static const char *const names[] = {"January",  "February", "March",  "April",     "May",
                                        "June",     "July",     "August", "September", "October",
                                        "November", "December", NULL};
    int *month = &moment->fields.tm_mon;
    return (isdigit((unsigned char)**at) ? take_number(at, 1, 2, 12, month) && --*month >= 0
                                         : take_name(at, names, month)) &&
           set_once(&moment->has_month);
}

static bool take_day(const char **at, struct moment *moment)
{
    return take_number(at, 1, 2, 31, &moment->fields.tm_mday) && moment->fields.tm_mday &&
           set_once(&moment->has_day);
}

/* The hours after noon that "am" or "pm" adds, or -1. */
static int take_meridiem(const char **at)
{
    const char *word = *at + strspn(*at, " ");
    int hours = take_word(&word, "am") || take_word(&word, "a.m.")   ? 0
                : take_word(&word, "pm") || take_word(&word, "p.m.") ? 12
                                                                     : -1;
    *at = hours < 0 ? *at : word;
    return hours;
}

static bool take_clock(const char **at, struct moment *moment)
{
    struct tm *clock = &moment->fields;
    const bool is_compact = strspn(*at, DIGITS) > 2;
    int *const parts[] = {&clock->tm_min, &clock->tm_sec};
    if (!set_once(&moment->has_clock) || !take_number(at, 1, 2, 23, &clock->tm_hour))
        return false;
    moment->precision = 3600 * NS_PER_SECOND;
    size_t count = 0;
    for (; count < 2 && (is_compact ? isdigit((unsigned char)**at) : take(at, ":")); count++) {
        if (!take_number(at, 2, 2, count ? 60 : 59, parts[count]))
            return false;
        moment->precision /= 60;
    }
    if (count == 2 && **at && isdigit((unsigned char)(*at)[1]) && take(at, ".,"))
        for (int64_t worth = NS_PER_SECOND / 10; isdigit((unsigned char)**at); worth /= 10)
            moment->nanoseconds += (*(*at)++ - '0') * worth;
    int hours = take_meridiem(at);
    if (hours < 0)
        return count > 0;
    bool is_sound = clock->tm_hour >= 1 && clock->tm_hour <= 12;
    clock->tm_hour = clock->tm_hour % 12 + hours;
    return is_sound;
}

/* 2026-03-01, 2026/03/01 or 20260301, and any time of day that is joined to it. */
static bool take_year_first(const char **at, struct moment *moment)
{
    bool has_marks = strspn(*at, DIGITS) == 4;
    return take_year(at, moment) && take(at, "-/.") == has_marks && take_month(at, moment) &&
           take(at, "-/.") == has_marks && take_day(at, moment) &&
           (!take(at, "Tt_") || take_clock(at, moment));
}

/* 1.3.2026, 1-Mar-2026, or a web server's 01/Mar/2026:03:10:00. */
static bool take_day_first(const char **at, struct moment *moment)
{
    return take_day(at, moment) && take(at, "-/.") && take_month(at, moment) && take(at, "-/.") &&
           take_year(at, moment) && (!take(at, ":") || take_clock(at, moment));
}

static bool take_numbers(const char **at, struct moment *moment)
{
    size_t digits = strspn(*at, DIGITS);
    const char *next = *at + digits;
    if (digits == 8 || (digits == 4 && *next && strchr("-/.", *next)))
        return take_year_first(at, moment);
    if (digits == 4)
        return take_year(at, moment);
    if (digits > 2)
        return false;
    /* 3/1/2026 is March to some and January to others. */
    if (*next == '.' || (*next && strchr("-/", *next) && count_letters(next + 1)))
        return take_day_first(at, moment);
    if (*next == ':' || take_meridiem(&next) >= 0)
        return take_clock(at, moment);
    return take_day(at, moment) &&
           (!count_letters(*at) || take_word(at, "st") || take_word(at, "nd") ||
            take_word(at, "rd") || take_word(at, "th"));
}

static bool take_offset(const char **at, struct moment *moment)
{
    int sign = *(*at)++ == '-' ? -1 : 1;
    int hours, minutes = 0;
    if (!moment->has_clock || moment->offset || !take_number(at, 2, 2, 23, &hours) ||
        ((take(at, ":") || isdigit((unsigned char)**at)) && !take_number(at, 2, 2, 59, &minutes)))
        return false;
    moment->offset = sign * (hours * 3600 + minutes * 60);
    return moment->has_zone = true;
}

static bool take_zone_name(const char **at, struct moment *moment)
{
    if (take_word(at, "Z") || take_word(at, "UTC") || take_word(at, "GMT"))
        return moment->has_zone = true;
    /* Reports and date(1) print the local zone's name, and those get pasted. */
    for (int is_summer = 0; is_summer < 2; is_summer++) {
        if (*tzname[is_summer] && take_word(at, tzname[is_summer])) {
            moment->fields.tm_isdst = is_summer;
            return true;
        }
    }
    return false;
}

static bool take_words(const char **at, struct moment *moment)
{
    static const char *const weekdays[] = {"Sunday",   "Monday", "Tuesday",  "Wednesday",
                                           "Thursday", "Friday", "Saturday", NULL};
    bool is_noon = take_word(at, "noon");
    if (is_noon || take_word(at, "midnight")) {
        moment->fields.tm_hour = is_noon ? 12 : 0;
        moment->precision = 60 * NS_PER_SECOND;
        return set_once(&moment->has_clock);
    }
    bool is_yesterday = take_word(at, "yesterday");
    moment->days_back += is_yesterday;
    if (is_yesterday || take_word(at, "today"))
        return set_once(&moment->has_days_back);
    if (take_word(at, "last"))
        return set_once(&moment->is_last);
    if (take_name(at, weekdays, &moment->fields.tm_wday))
        return set_once(&moment->has_weekday);
    return take_word(at, "at") || take_zone_name(at, moment) || take_month(at, moment);
}

static bool is_complete(const struct moment *moment)
{
    struct tm date = moment->fields;
    date.tm_year = moment->has_year ? date.tm_year : 100; /* which had a February 29 */
    if (moment->is_last && !moment->has_weekday)
        return false;
    if (!moment->has_year && !moment->has_month && !moment->has_day)
        return moment->has_weekday ? !moment->has_days_back
                                   : moment->has_clock || moment->has_days_back;
    date.tm_sec = 0;
    return moment->has_month && moment->has_day && !moment->has_days_back && timegm(&date) >= 0 &&
           date.tm_mday == moment->fields.tm_mday;
}

bool moment_parse(const char *text, struct moment *moment)
{
    *moment = (struct moment){.fields.tm_isdst = -1};
    for (const char *at = text; *(at += strspn(at, " \t,[]()"));)
        if (!(isdigit((unsigned char)*at) ? take_numbers
              : strchr("+-", *at)         ? take_offset
                                          : take_words)(&at, moment))
            return false;
    return is_complete(moment);
}
