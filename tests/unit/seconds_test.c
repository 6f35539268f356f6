/* From the seconds of a window's counts, through the encoding, to the shares of a range. */
#include "agent/closer/seconds.h"
#include "compat/clock.h"
#include "tests/unit/unit.h"

enum {
    ORIGIN = 1800000000,
    LENGTH = 60,
    STACKS = 40,
    PERIOD = 1000,
};

struct minute {
    struct window window;
    struct profile profile;
    uint64_t truth[STACKS][LENGTH];
};

static struct minute *begin_minute(void)
{
    struct minute *minute = NEW(struct minute);
    minute->profile.time_ns = ORIGIN * NS_PER_SECOND;
    minute->profile.duration_ns = LENGTH * NS_PER_SECOND;
    for (uint64_t stack = 0; stack < STACKS; stack++) {
        uint32_t node = window_extend(&minute->window, ROOT_NODE, &(struct frame){stack, 1}, 1);
        window_add(&minute->window, (struct stack_key){node}, 0, 0);
    }
    return minute;
}

static void add(struct minute *minute, uint32_t stack, uint32_t second)
{
    window_add(&minute->window, (struct stack_key){stack, .second = ORIGIN + second}, 1, PERIOD);
    minute->truth[stack][second] += PERIOD;
}

/* Returns the size of the encoding. */
static size_t store_and_load(struct minute *minute, size_t most_bytes)
{
    struct seconds *seconds = &minute->profile.seconds;
    AUTO_BUFFER struct buffer bytes = {0};
    convert_seconds(&minute->window, &minute->profile);
    seconds_coarsen(seconds, most_bytes);
    seconds_encode(seconds, &bytes);
    seconds_free(seconds);
    seconds_decode(cursor_over(bytes.data, bytes.size), STACKS, seconds);
    assert_int_equal(seconds->ends.count, STACKS);
    return bytes.size;
}

static double weight_between(const struct minute *minute, size_t stack, int from, int until)
{
    int64_t start = minute->profile.time_ns;
    int64_t end = start + minute->profile.duration_ns;
    const struct seconds *seconds = &minute->profile.seconds;
    return (double)minute->window.counts.items[stack].weight *
           (seconds_share_before(seconds, stack, start, end, start + until * NS_PER_SECOND) -
            seconds_share_before(seconds, stack, start, end, start + from * NS_PER_SECOND));
}

static void end_minute(struct minute *minute)
{
    window_free(&minute->window);
    profile_free(&minute->profile);
    free(minute);
}

TEST(with_room_each_second_is_exact_in_whatever_order_samples_come)
{
    struct minute *minute = begin_minute();
    uint64_t seed = 1;
    for (int i = 0; i < 3000; i++)
        add(minute, (uint32_t)seeded_below(&seed, 1 + seeded_below(&seed, STACKS)),
            (uint32_t)seeded_below(&seed, LENGTH));
    store_and_load(minute, SIZE_MAX);
    for (size_t stack = 0; stack < STACKS; stack++)
        for (int second = 0; second < LENGTH; second++)
            assert_int_equal((uint64_t)(weight_between(minute, stack, second, second + 1) + 0.5),
                             minute->truth[stack][second]);
    end_minute(minute);
}

TEST(without_room_steady_work_is_smoothed_and_a_spike_stays)
{
    struct minute *minute = begin_minute();
    uint64_t seed = 2;
    for (int i = 0; i < 20000; i++)
        add(minute, 1 + (uint32_t)seeded_below(&seed, STACKS - 1),
            (uint32_t)seeded_below(&seed, LENGTH));
    for (uint32_t i = 0; i < 500; i++) {
        add(minute, 0, 20 + i % 5);
        add(minute, 1, 20 + i % 5);
    }
    assert_in_range(store_and_load(minute, 300), 1, 300);
    assert_int_equal((uint64_t)(weight_between(minute, 0, 20, 25) + 0.5), 500 * PERIOD);
    assert_in_range((uint64_t)weight_between(minute, 1, 20, 25), 500 * PERIOD, 580 * PERIOD);
    assert_in_range((uint64_t)weight_between(minute, 2, 20, 25), 30 * PERIOD, 60 * PERIOD);
    end_minute(minute);
}

TEST(a_wait_lies_in_the_seconds_that_it_covers)
{
    struct minute *minute = begin_minute();
    int64_t from = minute->profile.time_ns + 10 * NS_PER_SECOND + NS_PER_SECOND / 2;
    window_add_between(&minute->window, (struct stack_key){0}, 1, 3 * NS_PER_SECOND, from,
                       from + 3 * NS_PER_SECOND);
    store_and_load(minute, SIZE_MAX);
    assert_int_equal(minute->window.counts.items[0].weight, 3 * NS_PER_SECOND);
    assert_true(weight_between(minute, 0, 0, 10) + weight_between(minute, 0, 14, LENGTH) < 1);
    assert_in_range((uint64_t)weight_between(minute, 0, 10, 12), 1450 * NS_PER_MS,
                    1550 * NS_PER_MS);
    end_minute(minute);
}

TEST(any_bytes_give_all_samples_or_none)
{
    uint64_t seed = 3;
    size_t accepted = 0;
    for (int round = 0; round < 20000; round++) {
        uint8_t bytes[12];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)seeded_below(&seed, round % 2 ? 256 : 6);
        struct seconds seconds = {0};
        seconds_decode(cursor_over(bytes, seeded_below(&seed, sizeof bytes)), 2, &seconds);
        assert_true(seconds.ends.count == 0 || seconds.ends.count == 2);
        for (size_t sample = 0; sample < seconds.ends.count; sample++, accepted++) {
            double share =
                seconds_share_before(&seconds, sample, 1, 9 * NS_PER_SECOND, NS_PER_SECOND);
            assert_true(share >= 0 && share <= 1);
        }
        seconds_free(&seconds);
    }
    assert_true(accepted > 100);
}

RUN_TESTS(cmocka_unit_test(with_room_each_second_is_exact_in_whatever_order_samples_come),
          cmocka_unit_test(without_room_steady_work_is_smoothed_and_a_spike_stays),
          cmocka_unit_test(a_wait_lies_in_the_seconds_that_it_covers),
          cmocka_unit_test(any_bytes_give_all_samples_or_none))
