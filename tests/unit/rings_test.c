#include "tests/unit/unit.h"

#include "compat/perf/rings.h"

enum {
    RING_SIZE = 1024,
    RING_COUNT = 5,
    STACK_ROOM = 64
};

static const struct perf_event_attr attr = {
    .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                   PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
    .flags = ATTR_SAMPLE_ID_ALL,
    .sample_regs_user = 3,
};

struct words {
    uint64_t items[40];
    size_t count;
};

#define RECORD(type, ...)                                                                          \
    with_header(type, (const uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}))

static struct words with_header(uint32_t type, const uint64_t *body, size_t size)
{
    struct words words = {.items = {type | (size + 8) << 48}, .count = size / 8 + 1};
    memcpy(words.items + 1, body, size);
    return words;
}

/* Its stack holds its time, in the first and the last valid word. */
static struct words sample_at(uint64_t time)
{
    return RECORD(PERF_RECORD_SAMPLE, 0x1000, 7 | UINT64_C(8) << 32, time,     /* ip, task, time */
                  5, PERF_CONTEXT_KERNEL, 0xa1, 0xa2, PERF_CONTEXT_USER, 0xb1, /* callchain */
                  PERF_SAMPLE_REGS_ABI_64, 0xc1, 0xc2,                         /* registers */
                  STACK_ROOM, time, 0, 0, 0, 0, 0, time, 0xdead, STACK_ROOM - 8);
}

static struct words exit_at(uint64_t time)
{
    return RECORD(PERF_RECORD_EXIT, 7, 8, time, 0, time);
}

struct bench {
    struct rings rings;
    ARRAY(uint64_t) times;
};

static void set_up(struct bench *bench)
{
    *bench = (struct bench){0};
    rings_init(&bench->rings, &attr);
    for (int i = 0; i < RING_COUNT; i++)
        rings_add(&bench->rings, allocate(1, (size_t)getpagesize() + RING_SIZE), RING_SIZE);
}

static void tear_down(struct bench *bench)
{
    ARRAY_EACH (ring, bench->rings.all)
        free(ring->control);
    rings_free(&bench->rings);
    ARRAY_FREE(bench->times);
}

static bool put(struct bench *bench, size_t number, struct words words)
{
    struct ring *ring = &bench->rings.all.items[number];
    if (ring->control->data_head + words.count * 8 - ring->control->data_tail > RING_SIZE)
        return false;
    for (size_t i = 0; i < words.count; i++, ring->control->data_head += 8)
        memcpy((uint8_t *)ring->data + ring->control->data_head % RING_SIZE, &words.items[i], 8);
    return true;
}

static void note(void *context, const struct perf_record *record)
{
    struct bench *bench = context;
    ARRAY_PUSH(bench->times, record->time);
    assert_int_equal(record->pid, 7);
    assert_int_equal(record->tid, 8);
    if (record->type != PERF_RECORD_SAMPLE)
        return;
    const struct perf_sample *sample = &record->sample;
    assert_int_equal(sample->kernel_chain.count, 2);
    assert_int_equal(sample->user_chain.items[0], 0xb1);
    assert_int_equal(sample->registers[1], 0xc2);
    assert_int_equal(sample->stack_size, STACK_ROOM - 8);
    assert_memory_equal(sample->stack, &record->time, 8);
    assert_memory_equal(sample->stack + sample->stack_size - 8, &record->time, 8);
}

TEST(records_come_whole_and_in_order_across_wraps)
{
    struct bench bench;
    set_up(&bench);
    uint64_t seed = 1;
    for (uint64_t time = 1; time <= 5000; time++) {
        struct words words = seeded_below(&seed, 3) ? sample_at(time) : exit_at(time);
        size_t ring = seeded_below(&seed, RING_COUNT);
        while (!put(&bench, ring, words))
            rings_drain(&bench.rings, note, &bench);
    }
    rings_drain(&bench.rings, note, &bench);
    assert_int_equal(bench.times.count, 5000);
    for (size_t i = 0; i < bench.times.count; i++)
        assert_int_equal(bench.times.items[i], i + 1);
    assert_int_equal(bench.rings.malformed, 0);
    tear_down(&bench);
}

TEST(a_record_cut_at_any_word_is_counted_and_skipped)
{
    struct bench bench;
    set_up(&bench);
    struct words whole = sample_at(1);
    for (size_t kept = 0; kept < whole.count - 1; kept++) {
        put(&bench, 0, with_header(PERF_RECORD_SAMPLE, whole.items + 1, kept * 8));
        put(&bench, 0, exit_at(2));
        rings_drain(&bench.rings, note, &bench);
        assert_int_equal(bench.rings.malformed, kept + 1);
        assert_int_equal(bench.times.count, kept + 1);
    }
    tear_down(&bench);
}

TEST(a_senseless_size_costs_the_ring_its_contents_and_no_more)
{
    const uint64_t sizes[] = {0, 4, 12, 512, UINT16_MAX - 7};
    struct bench bench;
    set_up(&bench);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct words bad = exit_at(1);
        bad.items[0] = PERF_RECORD_EXIT | sizes[i] << 48;
        put(&bench, 0, bad);
        put(&bench, 1, exit_at(2));
        rings_drain(&bench.rings, note, &bench);
        put(&bench, 0, exit_at(3));
        rings_drain(&bench.rings, note, &bench);
        assert_int_equal(bench.rings.malformed, i + 1);
        assert_int_equal(bench.times.count, 2 * (i + 1));
    }
    tear_down(&bench);
}

TEST(fields_that_overrun_their_record_are_refused)
{
    struct words cases[] = {
        sample_at(1), sample_at(1),
        RECORD(PERF_RECORD_COMM, 7, 0x6161616161616161, 7, 1), /* a name without its end */
        RECORD(PERF_RECORD_MMAP, 7, UINT64_MAX - 1, 4096, 0, 0, 7, 1), RECORD(PERF_RECORD_LOST, 1)};
    cases[0].items[4] = UINT64_MAX / 4;                  /* the callchain's length */
    cases[1].items[cases[1].count - 1] = STACK_ROOM + 8; /* the stack's valid bytes */
    struct perf_record record;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_false(perf_record_parse(&attr, cases[i].items, cases[i].count * 8, &record));
}

TEST(a_kernel_thread_has_neither_registers_nor_stack)
{
    struct words words = RECORD(PERF_RECORD_SAMPLE, 0x1000, 2, 9, 0, PERF_SAMPLE_REGS_ABI_NONE, 0);
    struct perf_record record;
    assert_true(perf_record_parse(&attr, words.items, words.count * 8, &record));
    assert_null(record.sample.registers);
    assert_int_equal(record.sample.stack_size, 0);
}

TEST(an_address_in_a_virtual_machine_is_not_taken_for_the_tasks)
{
    const uint64_t addresses_by_mode[] = {0x1000, 0x1000, 0x1000, 0, 0, 0};
    for (uint64_t mode = 0; mode < COUNT_OF(addresses_by_mode); mode++) {
        struct words words = sample_at(1);
        words.items[0] |= mode << 32;
        struct perf_record record;
        assert_true(perf_record_parse(&attr, words.items, words.count * 8, &record));
        assert_int_equal(record.sample.ip, addresses_by_mode[mode]);
        assert_non_null(record.sample.registers);
    }
}

TEST(looking_ahead_consumes_nothing)
{
    struct bench bench;
    set_up(&bench);
    put(&bench, 0, sample_at(1));
    put(&bench, 0, exit_at(2));
    rings_look_ahead(&bench.rings, note, &bench);
    assert_int_equal(bench.times.count, 1);
    rings_drain(&bench.rings, note, &bench);
    assert_int_equal(bench.times.count, 3);
    tear_down(&bench);
}

RUN_TESTS(cmocka_unit_test(records_come_whole_and_in_order_across_wraps),
          cmocka_unit_test(a_record_cut_at_any_word_is_counted_and_skipped),
          cmocka_unit_test(a_senseless_size_costs_the_ring_its_contents_and_no_more),
          cmocka_unit_test(fields_that_overrun_their_record_are_refused),
          cmocka_unit_test(a_kernel_thread_has_neither_registers_nor_stack),
          cmocka_unit_test(an_address_in_a_virtual_machine_is_not_taken_for_the_tasks),
          cmocka_unit_test(looking_ahead_consumes_nothing))
