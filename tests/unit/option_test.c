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
          cmocka_unit_test(senseless_durations_are_refused),
          cmocka_unit_test(sizes_count_in_powers_of_two))
