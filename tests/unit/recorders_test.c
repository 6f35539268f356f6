/* Streams of samples and switches, and the weights that the recorders put in the window. */
#include "agent/closer/convert.h"
#include "tests/unit/event_stream.h"
#include "tests/unit/unit.h"

enum {
    PID = UNUSED_PID,
    /* Kernel addresses, each a whole stack. */
    SPIN = 0xa000,
    SLEEP = 0xb000,
    FAULT = 0xc000,
    OTHER_FAULT = 0xd000,
};

#define OPEN(...)                                                                                  \
    open_with_process((const enum event_kind[]){__VA_ARGS__},                                      \
                      COUNT_OF(((const enum event_kind[]){__VA_ARGS__})))

static struct event_stream *open_with_process(const enum event_kind *kinds, size_t count)
{
    struct event_stream *stream = stream_open(kinds, count);
    put_comm(stream, PID, PID, "worker", true);
    return stream;
}

/* Ends the window one nanosecond after the last record. */
static void settle(struct event_stream *stream, uint64_t total_of_first_event)
{
    stream_drain(stream);
    stream->intake->tracker.now = (int64_t)++stream->time;
    intake_settle(stream->intake, &(struct cut_order){.totals = {total_of_first_event}});
}

/* Of the stacks with this leaf and completeness. Markers have the address 0. */
static uint64_t weight_at(const struct event_stream *stream, uint64_t address,
                          enum completeness completeness)
{
    const struct window *window = &stream->intake->window;
    uint64_t sum = 0;
    ARRAY_EACH (count, window->counts)
        if (window->nodes.items[count->key.node].address == address &&
            count->key.completeness == completeness)
            sum += count->weight;
    return sum;
}

/* `stack` 0 leaves the wait without one. */
static void switch_out(struct event_stream *stream, const struct events *events, uint64_t stack)
{
    if (stack)
        put_sample(stream, events->dense, PID, stack, 0);
    put_switch(stream, events, PID, PERF_RECORD_MISC_SWITCH_OUT);
}

static void switch_in_after(struct event_stream *stream, const struct events *events, uint64_t ns)
{
    stream->time += ns - 1;
    put_switch(stream, events, PID, 0);
}

TEST(every_sample_is_kept_or_counted_as_lost)
{
    struct event_stream *stream = OPEN(EVENT_CPU);
    uint64_t seed = 1, whole = 0, cut = 0, lost = 0;
    for (int i = 0; i < 20000; i++) {
        stream->cpu = (int)seeded_below(&seed, STREAM_CPUS);
        uint64_t choice = seeded_below(&seed, 100);
        if (choice == 0) {
            stream_drain(stream);
        } else if (choice == 1) {
            put_cut_sample(stream);
            cut++;
        } else if (choice == 2) {
            put_lost(stream, 3);
            lost += 3;
        } else {
            put_sample(stream, stream->events, PID + (pid_t)choice, SPIN, 0);
            whole++;
        }
    }
    settle(stream, 0);
    const struct tally *tally = &stream->intake->window.tally;
    assert_int_equal(tally->kept, whole);
    assert_int_equal(tally->lost[LOSS_MALFORMED], cut);
    assert_int_equal(tally->lost[LOSS_RING_FULL], lost);
    assert_int_equal(weight_at(stream, SPIN, STACK_WHOLE), whole * STREAM_PERIOD_NS);
    stream_close(stream);
}

/* RHEL 6 and 7 give one with the kernel's pc in AX, at the start of a system call. */
TEST(the_first_sample_may_have_no_usable_registers)
{
#ifdef __x86_64__
    enum {
        CODE = 0x400000,
        SAMPLED_AX = 0,
        SAMPLED_IP = 8
    };
    struct event_stream *stream = OPEN(EVENT_CPU);
    struct intake *intake = stream->intake;
    put_mmap(stream, PID,
             &(struct mmap_event){.start = CODE, .end = 2 * KIB + CODE, .path = "//anon"});
    stream_drain(stream);
    intake->quirks.has_stale_sp = true;
    const uint64_t registers[64] = {[SAMPLED_AX] = SPIN, [SAMPLED_IP] = CODE};
    struct perf_record record = {.type = PERF_RECORD_SAMPLE, .pid = PID, .tid = PID};
    record.sample = (struct perf_sample){.ip = SPIN,
                                         .is_in_kernel = true,
                                         .registers = registers,
                                         .register_abi = PERF_SAMPLE_REGS_ABI_64};
    intake_count_sample(intake, 0, &record, 1);
    assert_int_equal(weight_at(stream, SPIN, STACK_TRUNCATED), 1);
    stream_close(stream);
#else
    skip(); /* other architectures save every register */
#endif
}

TEST(time_without_samples_is_counted_once_under_its_own_frame)
{
    struct event_stream *stream = OPEN(EVENT_CPU);
    for (int i = 0; i < 10; i++)
        put_sample(stream, stream->events, PID, SPIN, 0);
    settle(stream, 25 * (uint64_t)STREAM_PERIOD_NS);
    assert_int_equal(weight_at(stream, 0, STACK_UNSAMPLED), 15 * STREAM_PERIOD_NS);
    intake_next_window(stream->intake);
    for (int i = 0; i < 10; i++)
        put_sample(stream, stream->events, PID, SPIN, 0);
    settle(stream, 35 * (uint64_t)STREAM_PERIOD_NS);
    assert_int_equal(weight_at(stream, 0, STACK_UNSAMPLED), 0);
    stream_close(stream);
}

TEST(a_wait_is_split_between_the_windows_that_it_spans)
{
    struct event_stream *stream = OPEN(EVENT_OFF_CPU);
    switch_out(stream, stream->events, SLEEP);
    for (int window = 0; window < 2; window++) {
        stream->time += 999;
        settle(stream, 0);
        assert_int_equal(weight_at(stream, SLEEP, STACK_WHOLE), 1000);
        intake_next_window(stream->intake);
    }
    stream->cpu = 1;
    switch_in_after(stream, stream->events, 300);
    stream->time += 5000;
    settle(stream, 0);
    assert_int_equal(weight_at(stream, SLEEP, STACK_WHOLE), 300);
    stream_close(stream);
}

TEST(a_wait_without_a_stack_borrows_only_from_one_of_like_length)
{
    struct event_stream *stream = OPEN(EVENT_OFF_CPU);
    const uint64_t stacks[] = {SLEEP, 0, 0}, lengths[] = {2000000, 2100000, 900000000};
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        switch_out(stream, stream->events, stacks[i]);
        switch_in_after(stream, stream->events, lengths[i]);
    }
    settle(stream, 0);
    assert_int_equal(weight_at(stream, SLEEP, STACK_WHOLE), lengths[0]);
    assert_int_equal(weight_at(stream, SLEEP, STACK_INFERRED), lengths[1]);
    assert_int_equal(weight_at(stream, 0, STACK_TRUNCATED), lengths[2]);
    stream_close(stream);
}

TEST(a_storm_of_waits_does_not_borrow_from_what_comes_long_after)
{
    struct event_stream *stream = OPEN(EVENT_OFF_CPU);
    for (int i = 0; i < 100; i++) {
        switch_out(stream, stream->events, i ? 0 : SPIN);
        switch_in_after(stream, stream->events, 5000);
    }
    stream->time += 20000000;
    switch_out(stream, stream->events, SLEEP);
    switch_in_after(stream, stream->events, 5000);
    settle(stream, 0);
    assert_int_equal(weight_at(stream, SPIN, STACK_INFERRED), 99 * 5000);
    assert_int_equal(weight_at(stream, SLEEP, STACK_INFERRED), 0);
    stream_close(stream);
}

TEST(no_wait_follows_an_exit_or_spans_a_loss)
{
    struct event_stream *stream = OPEN(EVENT_OFF_CPU);
    switch_out(stream, stream->events, SLEEP);
    stream->time += 5000;
    put_lost(stream, 1);
    switch_in_after(stream, stream->events, 1000);
    put_exit(stream, PID, PID);
    switch_out(stream, stream->events, SLEEP);
    stream->time += 1000;
    settle(stream, 0);
    /* Only the time since the loss is known, and not its stack. */
    assert_int_equal(stream->intake->window.counts.count, 1);
    assert_int_equal(weight_at(stream, 0, STACK_TRUNCATED), 1000);
    stream_close(stream);
}

TEST(a_fault_that_both_events_sample_counts_once)
{
    struct event_stream *stream = OPEN(EVENT_PAGE_FAULTS);
    put_sample(stream, stream->events, PID, FAULT, 0x1000);
    put_sample(stream, stream->dense, PID, FAULT, 0x1000);
    put_sample(stream, stream->dense, PID, FAULT, 0x2000);
    put_sample(stream, stream->events, PID, FAULT, 0x2000);
    put_sample(stream, stream->events, PID, OTHER_FAULT, 0x3000);
    settle(stream, 0);
    assert_int_equal(weight_at(stream, FAULT, STACK_WHOLE), 2);
    assert_int_equal(weight_at(stream, OTHER_FAULT, STACK_WHOLE), STREAM_FAULT_PERIOD);
    stream_close(stream);
}

TEST(one_window_holds_several_events_each_in_its_own_value)
{
    struct event_stream *stream = OPEN(EVENT_CPU, EVENT_OFF_CPU, EVENT_PAGE_FAULTS);
    put_sample(stream, &stream->events[0], PID, SPIN, 0);
    switch_out(stream, &stream->events[1], SPIN);
    switch_in_after(stream, &stream->events[1], 4321);
    put_sample(stream, &stream->dense[2], PID, SPIN, 0x1000);
    settle(stream, 0);

    struct intake *intake = stream->intake;
    struct profile profile = {0};
    file_list files = {0};
    struct columns columns = set_value_types(&profile, &stream->set);
    convert_window(&intake->window, &intake->tracker.modules, &intake->runtimes.names, &columns,
                   &profile, &files);
    const char *const types[] = {"samples", "cpu", "off_cpu", "page_faults"};
    const int64_t sums[] = {3, STREAM_PERIOD_NS, 4321, 1};
    assert_int_equal(profile.value_type_count, COUNT_OF(types));
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        int64_t sum = 0;
        ARRAY_EACH (sample, profile.samples)
            sum += profile_values(&profile, sample)[i];
        assert_string_equal(profile_text(&profile, profile.value_types[i].type), types[i]);
        assert_int_equal(sum, sums[i]);
    }
    profile_free(&profile);
    ARRAY_FREE(files);
    stream_close(stream);
}

RUN_TESTS(cmocka_unit_test(every_sample_is_kept_or_counted_as_lost),
          cmocka_unit_test(the_first_sample_may_have_no_usable_registers),
          cmocka_unit_test(time_without_samples_is_counted_once_under_its_own_frame),
          cmocka_unit_test(a_wait_is_split_between_the_windows_that_it_spans),
          cmocka_unit_test(a_wait_without_a_stack_borrows_only_from_one_of_like_length),
          cmocka_unit_test(a_storm_of_waits_does_not_borrow_from_what_comes_long_after),
          cmocka_unit_test(no_wait_follows_an_exit_or_spans_a_loss),
          cmocka_unit_test(a_fault_that_both_events_sample_counts_once),
          cmocka_unit_test(one_window_holds_several_events_each_in_its_own_value))
