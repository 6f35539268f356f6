#include "tests/unit/unit.h"

#include "agent/options/option.h"
#include "compat/clock.h"

static int64_t parsed(option_parser *parse, const char *text)
{
    const struct option_row row = {.least = 1, .most = 86400 * NS_PER_SECOND};
    struct error error;
    int64_t value = 0;
    if (parse(&row, text, &value, &error))
        return value;
    assert_contains(error.text, text);
    return -1;
}

TEST(durations_are_read_as_people_write_them)
{
    assert_int_equal(parsed(parse_duration, "30"), 30 * NS_PER_SECOND);
    assert_int_equal(parsed(parse_duration, "1.5 S"), 1500 * NS_PER_MS);
    assert_int_equal(parsed(parse_duration, "250ms"), 250 * NS_PER_MS);
    assert_int_equal(parsed(parse_duration, "1h30m"), 5400 * NS_PER_SECOND);
    const char *const hours[] = {"1hr",      "1 Hour",       "60mins",         "3600 seconds",
                                 "0.5h 30M", "59min, 60sec", "59m and 60 secs"};
    for (size_t i = 0; i < COUNT_OF(hours); i++)
        assert_int_equal(parsed(parse_duration, hours[i]), 3600 * NS_PER_SECOND);
}

TEST(ages_are_read_only_if_they_have_one_meaning)
{
    static const struct {
        const char *text;
        int64_t minutes;
    } ages[] = {{"30 days", 30 * 1440}, {"2w", 14 * 1440}, {"1 month", 30 * 1440}, {"90m", 90},
                {"1H5M", 65},           {"5min", 5},       {"1y", 365 * 1440}};
    const struct option_row row = {.most = INT64_MAX / 2};
    struct error error;
    int64_t age;
    for (size_t i = 0; i < COUNT_OF(ages); i++) {
        assert_true(parse_age(&row, ages[i].text, &age, &error));
        assert_int_equal(age, ages[i].minutes * 60 * NS_PER_SECOND);
    }
    const char *const vague[] = {"30", "1.5", "604800", "1M", "18 M", "6m", "1y6m"};
    for (size_t i = 0; i < COUNT_OF(vague); i++)
        assert_false(parse_age(&row, vague[i], &age, &error));
}

TEST(senseless_durations_are_refused)
{
    const char *const texts[] = {"",    "0",   "-1s", "1m30", "s",    "nan",
                                 "1e3", "0x1", "2d",  "1,5s", "1 2s", "10x"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(parsed(parse_duration, texts[i]), -1);
}

TEST(sizes_count_in_powers_of_two)
{
    assert_int_equal(parsed(parse_size, "512"), 512);
    assert_int_equal(parsed(parse_size, "64k"), 65536);
    assert_int_equal(parsed(parse_size, "256 MiB"), 256 << 20);
    assert_int_equal(parsed(parse_size, "12 apples"), -1);
}

RUN_TESTS(cmocka_unit_test(durations_are_read_as_people_write_them),
          cmocka_unit_test(ages_are_read_only_if_they_have_one_meaning),
          cmocka_unit_test(senseless_durations_are_refused),
          cmocka_unit_test(sizes_count_in_powers_of_two))
