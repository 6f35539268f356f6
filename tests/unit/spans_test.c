/* The readers of what processes publish, on sound and on spoiled input, and the clock's fit. */
#include <sys/mman.h>

#include "agent/spans/reader.h"
#include "agent/spans/sample_clock.h"
#include "agent/tracking/process_context.h"
#include "compat/clock.h"
#include "compat/file.h"
#include "tests/unit/unit.h"

enum {
    TID = 7,
    ORDER = 4,
    RING = sizeof(struct span_log) + ORDER,
    STEP = 100,
};

struct fixture {
    struct span_log *log;
    struct span_reader reader;
};

/* Switch N comes at (N + 1) * STEP, to a span whose ids begin with N + 1. */
static struct fixture log_with(uint64_t count)
{
    static struct access unused;
    int fd = open_anonymous_file();
    assert_int_equal(ftruncate(fd, SPAN_LOG_SIZE), 0);
    struct fixture made = {mmap(NULL, SPAN_LOG_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)};
    made.log->header = (struct span_header){SPAN_LOG_MAGIC, SPAN_LOG_VERSION, .slots_used = 1};
    made.log->slots[0] = (struct span_slot){STEP, .count = count, .ring = RING, .tid = TID};
    for (uint64_t id = 1; id <= count; id++)
        *(struct span_switch *)((char *)made.log + span_switch_offset(RING, id - 1)) =
            (struct span_switch){(int64_t)id * STEP, {{(uint8_t)id}, {(uint8_t)id}}};
    assert_true(span_reader_open(&made.reader, (struct memory_reader){&unused, .fd = fd}, 0));
    return made;
}

static void finish(struct fixture *fixture)
{
    span_reader_close(&fixture->reader);
    munmap(fixture->log, SPAN_LOG_SIZE);
}

static void assert_found(struct fixture *fixture, struct span_query query, enum span_miss miss,
                         int64_t id)
{
    struct span_ids ids;
    assert_int_equal(span_reader_find(&fixture->reader, &query, &ids), miss);
    assert_int_equal(ids.span[0], id);
}

static struct span_query at(int64_t time, int64_t doubt)
{
    return (struct span_query){TID, .earliest = time - doubt, .latest = time + doubt, .now = time};
}

TEST(each_time_gets_its_span_or_the_reason_for_none)
{
    for (int64_t count = 1; count < 40; count++) {
        struct fixture fixture = log_with((uint64_t)count);
        assert_found(&fixture, at(STEP - 1, 0), SPAN_NOT_MISSED, 0);
        for (int64_t id = 1; id <= count; id++) {
            bool is_kept = count - id < (1 << ORDER) - 1;
            assert_found(&fixture, at(id * STEP + STEP / 2, STEP / 4),
                         is_kept ? SPAN_NOT_MISSED : SPAN_OVERWRITTEN, is_kept ? id : 0);
        }
        assert_found(&fixture, at(count * STEP + 1, 2), SPAN_TIME_IN_DOUBT, 0);
        assert_found(&fixture, at(count * STEP - 1, 2), SPAN_TIME_IN_DOUBT, 0);
        finish(&fixture);
    }
}

TEST(a_thread_without_a_slot_is_counted_only_if_it_may_have_lost_one)
{
    struct fixture fixture = log_with(1);
    struct span_query query = at(500, 0);
    query.tid++;
    assert_found(&fixture, query, SPAN_NOT_MISSED, 0);
    fixture.log->header.forgotten_until = 600;
    assert_found(&fixture, query, SPAN_OVERWRITTEN, 0);
    finish(&fixture);
}

TEST(a_log_of_another_version_or_clock_is_not_believed)
{
    struct fixture fixture = log_with(1);
    fixture.log->header.clock_offset = -3600 * NS_PER_SECOND;
    assert_found(&fixture, at(500, 0), SPAN_TIME_IN_DOUBT, 0);
    fixture.log->header.version++;
    assert_found(&fixture, at(500, 0), SPAN_UNREADABLE, 0);
    finish(&fixture);
}

TEST(a_spoiled_log_never_gives_both_ids_and_a_reason)
{
    uint64_t seed = 0;
    struct fixture fixture = log_with(30);
    uint8_t *bytes = (uint8_t *)fixture.log;
    uint8_t sound[sizeof(struct span_header) + sizeof(struct span_slot)];
    memcpy(sound, bytes, sizeof sound);
    size_t outcomes[SPAN_MISS_COUNT + 1] = {0};
    for (int round = 0; round < 5000; round++) {
        memcpy(bytes, sound, sizeof sound);
        for (int i = 0; i < 3; i++)
            bytes[seeded_below(&seed, sizeof sound)] = (uint8_t)seeded_below(&seed, 256);
        struct span_query query = at((int64_t)seeded_below(&seed, 4000), 10);
        struct span_ids ids;
        enum span_miss miss = span_reader_find(&fixture.reader, &query, &ids);
        assert_true(miss == SPAN_NOT_MISSED || !ids.span[0]);
        outcomes[miss]++;
    }
    assert_true(outcomes[SPAN_UNREADABLE] && outcomes[SPAN_OVERWRITTEN]);
    finish(&fixture);
}

TEST(a_spoiled_process_context_gives_sound_labels_or_none)
{
    static const char sound[] = "\x0a\x38"
                                "\x0a\x16\x0a\x0cservice.name\x12\x06\x0a\x04shop"
                                "\x0a\x0f\x0a\x02up\x12\x09\x21\0\0\0\0\0\0\xf8\x3f"
                                "\x0a\x0d\x0a\x07is.true\x12\x02\x10\x01";
    struct process_context context = {0};
    assert_true(process_context_parse(&context, sound, sizeof sound - 1));
    assert_string_equal(context.service_name, "shop");
    assert_string_equal(context.attributes, "resource.up=1.5\nis.true=true\n");
    assert_false(process_context_parse(&context, sound, sizeof sound - 2));
    assert_string_equal(context.service_name, "shop");
    uint64_t seed = 0;
    struct profile profile = {0};
    for (int round = 0; round < 20000; round++) {
        char spoiled[sizeof sound - 1];
        memcpy(spoiled, sound, sizeof spoiled);
        spoiled[seeded_below(&seed, sizeof spoiled)] = (char)seeded_below(&seed, 256);
        process_context_parse(&context, spoiled, sizeof spoiled);
        struct profile_label labels[MAX_RESOURCE_ATTRIBUTES];
        size_t count =
            labels_of_lines(&profile, "", context.attributes ? context.attributes : "", labels);
        for (size_t i = 0; i < count; i++)
            assert_true(labels[i].text && strchr(profile_text(&profile, labels[i].key), '.'));
    }
    profile_free(&profile);
    process_context_forget(&context);
}

/* The clocks drift apart by 200 parts in a million, and then NTP turns that round. */
static int64_t true_time(int64_t record_time)
{
    const int64_t turn = 3300 * NS_PER_MS;
    return record_time + 77 * NS_PER_SECOND + (turn - llabs(record_time - turn)) / 5000;
}

TEST(calibration_follows_drift_and_doubts_a_change_of_it)
{
    const int64_t pause = 600 * NS_PER_MS;
    struct sample_clock clock = {0};
    for (int64_t now = pause; now < 12 * pause; now += pause) {
        sample_clock_add_reading(&clock, (struct clock_reading){now, {true_time(now) + 300, 500}});
        for (int64_t time = now - pause; time < now; time += pause / 20) {
            struct moment moment;
            assert_int_equal(sample_clock_convert(&clock, (uint64_t)time, &moment), now > pause);
            assert_true(now == pause || llabs(moment.time - true_time(time)) <= moment.doubt);
            assert_true(now != 4 * pause || moment.doubt < 1000);
        }
    }
}

RUN_TESTS(cmocka_unit_test(each_time_gets_its_span_or_the_reason_for_none),
          cmocka_unit_test(a_thread_without_a_slot_is_counted_only_if_it_may_have_lost_one),
          cmocka_unit_test(a_log_of_another_version_or_clock_is_not_believed),
          cmocka_unit_test(a_spoiled_log_never_gives_both_ids_and_a_reason),
          cmocka_unit_test(a_spoiled_process_context_gives_sound_labels_or_none),
          cmocka_unit_test(calibration_follows_drift_and_doubts_a_change_of_it))
