#include "tests/unit/unit.h"

#include "agent/report/times.h"

/* Central Europe, where 02:00 became 03:00 on 2026-03-29. Now is that day's 12:00, 10:00 UTC. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"
#define NOW (1774778400 * NS_PER_SECOND)

static void assert_time(int64_t time, const char *expected)
{
    time_t seconds = time / NS_PER_SECOND;
    struct tm utc;
    char text[32];
    strftime(text, sizeof text, "%m-%d %T", gmtime_r(&seconds, &utc));
    assert_string_equal(text, expected);
}

static struct time_range parsed(const char *since, const char *until)
{
    setenv("TZ", ZONE, 1);
    struct time_range range;
    struct error error;
    if (!time_range_parse(since, until, NOW, &range, &error))
        fail_msg("%s", error.text);
    return range;
}

TEST(times_are_read_as_people_write_them)
{
    static const char *const cases[][2] = {
        {"15m", "03-29 09:45:00"},
        {"-1h30m", "03-29 08:30:00"},
        {"Now", "03-29 10:00:00"},
        {"3:10", "03-29 01:10:00"},
        {"01:10:05", "03-29 00:10:05"},
        {"23:50", "03-28 22:50:00"},
        {"11:00Z", "03-28 11:00:00"},
        {"2026-03-01", "02-28 23:00:00"},
        {"2026-03-01 03:10", "03-01 02:10:00"},
        {"2026-03-01 03:10:00 UTC", "03-01 03:10:00"},
        {"2026-03-01t03:10:00.999z", "03-01 03:10:00"},
        {"2026-03-01T03:10:00-05:30", "03-01 08:40:00"},
        {"2026-03-01 03:10 +0200", "03-01 01:10:00"},
        {"2025-10-26 02:30 CEST", "10-26 00:30:00"},
        {"2025-10-26 02:30 CET", "10-26 01:30:00"},
        {" 15 minutes ago ", "03-29 09:45:00"},
        {"an hour ago", "03-29 09:00:00"},
        {"last hour", "03-29 09:00:00"},
        {"1hr 5mins ago", "03-29 08:55:00"},
        {"now-15m", "03-29 09:45:00"},
        {"now - 2d", "03-27 10:00:00"},
        {"today", "03-28 23:00:00"},
        {"Yesterday", "03-27 23:00:00"},
        {"yesterday 22:00", "03-28 21:00:00"},
        {"10 PM yesterday", "03-28 21:00:00"},
        {"yesterday at noon", "03-28 11:00:00"},
        {"midnight", "03-28 23:00:00"},
        {"3pm", "03-28 14:00:00"},
        {"03:10 pm", "03-28 14:10:00"},
        {"12:30am", "03-28 23:30:00"},
        {"Mon", "03-22 23:00:00"},
        {"friday 3am", "03-27 02:00:00"},
        {"Sunday", "03-28 23:00:00"},
        {"last sunday", "03-21 23:00:00"},
        {"@1774778000", "03-29 09:53:20"},
        {"1774778000500", "03-29 09:53:20"},
        {"Dec 29 03:10:00", "12-29 02:10:00"},
        {"Mar  1 03:10:00", "03-01 02:10:00"},
        {"March 1st, 2026", "02-28 23:00:00"},
        {"Sun Mar  1 03:10:00 CET 2026", "03-01 02:10:00"},
        {"Sun 01 Mar 2026 03:10:00 PM UTC", "03-01 15:10:00"},
        {"Sun, 01 Mar 2026 03:10:00 +0000", "03-01 03:10:00"},
        {"[01/Mar/2026:03:10:00 -0100]", "03-01 04:10:00"},
        {"2026/03/01 03:10:00", "03-01 02:10:00"},
        {"2026-03-01 03:10:00,123", "03-01 02:10:00"},
        {"1.3.2026 03:10", "03-01 02:10:00"},
        {"20260301", "02-28 23:00:00"},
        {"20260301T031000Z", "03-01 03:10:00"},
        {"history/20260301T031000.250Z-60000ms-0123abcd.v1.pb.gz", "03-01 03:10:00"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_time(parsed(cases[i][0], NULL).since, cases[i][1]);
}

TEST(a_time_of_day_ends_a_range_after_its_start)
{
    assert_time(parsed("23:50", "00:10").until, "03-28 23:10:00");
    assert_time(parsed("11:50", "12:30").until, "03-29 10:30:00");
    assert_time(parsed("2026-03-01 03:10", "03:15").until, "03-01 02:15:00");
    assert_time(parsed(NULL, "12:30").until, "03-28 11:30:00");
}

TEST(a_range_includes_the_day_that_ends_it)
{
    assert_time(parsed("2026-03-29", "2026-03-29").until, "03-29 22:00:00");
    assert_time(parsed(NULL, "yesterday").until, "03-28 23:00:00");
    assert_time(parsed("03:10", "03:10").until, "03-29 01:11:00");
    assert_true(parsed("Dec 29", NULL).since < NOW);
}

TEST(senseless_times_are_refused)
{
    const char *const texts[] = {
        "",           "15",         "24:00",       "3:1",         "03:60",
        "13:10 pm",   "3/1/2026",   "Feb 30",      "03:10 EST",   "today tomorrow",
        "March",      "@",          "03:10 03:11", "last",        "03:10+1",
        "2026-02-30", "2026-00-01", "9999-01-01",  "2026-03-01T", "99999999d"};
    struct time_range range;
    struct error error;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_false(time_range_parse(texts[i], NULL, NOW, &range, &error));
        assert_contains(error.text, "is not a time");
    }
}

RUN_TESTS(cmocka_unit_test(times_are_read_as_people_write_them),
          cmocka_unit_test(a_time_of_day_ends_a_range_after_its_start),
          cmocka_unit_test(a_range_includes_the_day_that_ends_it),
          cmocka_unit_test(senseless_times_are_refused))
