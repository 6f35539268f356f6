#include <fcntl.h>
#include <string.h>

#include "agent/capture/cpu_time.h"
#include "agent/capture/period.h"
#include "agent/closer/interrupts.h"
#include "agent/sampler/depths.h"
#include "agent/sampler/thinner.h"
#include "compat/file.h"
#include "tests/unit/unit.h"

/* Of the samples that land in four equal parts of a period, the most that one part is off by. */
static double worst_imbalance(int64_t timer_period, int64_t work_period, int64_t samples)
{
    int64_t hits[4] = {0};
    for (int64_t i = 0; i < samples; i++)
        hits[i * timer_period % work_period * 4 / work_period]++;
    double worst = 0;
    for (size_t i = 0; i < COUNT_OF(hits); i++) {
        double off = (double)(4 * hits[i] - samples) / (double)samples;
        worst = MAX(worst, MAX(off, -off));
    }
    return worst;
}

/* Of short jobs that start with each period, the share that get a sample, over what is due. */
static double hits_over_due(int64_t timer_period, int64_t work_period, int64_t rounds)
{
    int64_t job = timer_period / 3;
    int64_t hits = 0;
    for (int64_t round = 0; round < rounds; round++)
        hits += round * work_period % timer_period < job;
    return (double)hits * 3 / (double)rounds;
}

TEST(no_rate_falls_into_step_with_a_usual_period)
{
    static const int64_t rates[] = {1, 2, 7, 10, 19, 20, 49, 50, 99, 100, 250, 999, 1000, 20000};
    for (size_t round = 0; round < 50 * COUNT_OF(rates); round++) {
        size_t i = round % COUNT_OF(rates);
        int64_t nominal = NS_PER_SECOND / rates[i];
        int64_t timer = choose_timer_period(nominal, round << 32);
        assert_in_range(timer, nominal * 4 / 7, nominal * 996 / 1000);
        const int64_t works[] = {nominal, 10 * NS_PER_MS, 100 * NS_PER_MS, NS_PER_SECOND,
                                 60 * NS_PER_SECOND};
        for (size_t work = 0; work < COUNT_OF(works); work++) {
            double off = works[work] <= nominal ? worst_imbalance(timer, works[work], 4000)
                                                : hits_over_due(timer, works[work], 4000) - 1;
            if (off > 0.15 || off < -0.15)
                fail_msg("%d Hz is off by %.2f for period %zu", (int)rates[i], off, work);
        }
    }
}

TEST(the_thinner_keeps_its_share_in_every_phase)
{
    static const uint64_t shares[] = {0, 25, 500, 620, 985, 1000};
    enum {
        PHASES = 40,
        ROUNDS = 20000
    };
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        struct thinner thinner = thinner_make(shares[i], 1000, i);
        uint64_t kept[PHASES] = {0};
        uint64_t all = 0;
        for (size_t sample = 0; sample < (size_t)PHASES * ROUNDS; sample++)
            kept[sample % PHASES] += thinner_keeps(&thinner);
        uint64_t due = shares[i] * ROUNDS / 1000;
        for (size_t phase = 0; phase < PHASES; phase++) {
            assert_in_range(kept[phase], due - due / 6, due + due / 6);
            all += kept[phase];
        }
        assert_in_range(all + 1, PHASES * due, PHASES * due + 2);
    }
}

#define VERDICT(sees_whole_host, ...)                                                              \
    judge_idle_stack((const char *[]){__VA_ARGS__},                                                \
                     sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *), sees_whole_host)

TEST(idling_is_told_from_interrupts_and_from_other_tasks)
{
    assert_int_equal(VERDICT(true, "native_safe_halt", "default_idle", "cpu_startup_entry"),
                     IDLE_IDLING);
    assert_int_equal(VERDICT(false, "finish_task_switch", "schedule_idle", "do_idle"), IDLE_IDLING);
    assert_int_equal(VERDICT(false, "ip_rcv", "net_rx_action", "handle_softirqs", "irq_exit_rcu",
                             "pv_native_safe_halt", "do_idle"),
                     IDLE_INTERRUPTED);
    assert_int_equal(VERDICT(false, "ip_rcv", "__do_softirq", "run_ksoftirqd", "kthread"),
                     IDLE_OTHER_TASK);
    assert_int_equal(VERDICT(true, "intel_idle"), IDLE_IDLING);
    assert_int_equal(VERDICT(true, "ip_rcv"), IDLE_INTERRUPTED);
    assert_int_equal(VERDICT(false, "ip_rcv"), IDLE_OTHER_TASK);
}

TEST(bursts_of_round_sizes_get_their_share_of_a_counted_event)
{
    const int64_t cycle = 10000, burst = 1000, rounds = 50;
    for (uint64_t round = 1; round <= 400; round++) {
        int64_t about = round % 2 ? 2020 : 10526;
        int64_t period = choose_count_period(about, round << 32);
        int64_t found = 0;
        for (int64_t at = (int64_t)round * 37 % period; at < rounds * cycle; at += period)
            found += at % cycle < burst ? period : 0;
        assert_in_range(found, rounds * burst - 3 * about, rounds * burst + 3 * about);
    }
}

/* The target's CPU time, when its counter and the host's /proc/stat have come to these. */
static int64_t cpu_ms_at(struct cpu_time *time, int counter_fd, int64_t counted_ms,
                         const char *stat)
{
    int64_t count = counted_ms * NS_PER_MS;
    assert_true(write_all(counter_fd, &count, sizeof count));
    assert_true(write_file_atomically(time->proc_fd, "stat", 0600, stat, strlen(stat)));
    return cpu_time_read(time, &(struct events){.scope = SCOPE_CPU}) / NS_PER_MS;
}

TEST(what_a_hypervisor_steals_is_not_cpu_time)
{
    char folder[] = "/tmp/oldflame-steal-XXXXXX";
    int counter[2];
    assert_non_null(mkdtemp(folder));
    assert_int_equal(pipe(counter), 0);
    struct cpu_time time = {.proc_fd = open(folder, O_DIRECTORY)};
    ARRAY_PUSH(time.counter_fds, counter[0]);
    assert_int_equal(cpu_ms_at(&time, counter[1], 1000, "cpu  90 0 10 100 0 0 0 0 0 0\n"), 1000);
    assert_int_equal(cpu_ms_at(&time, counter[1], 2250, "cpu  190 0 10 225 0 0 0 25 0 0\n"), 2000);
    /* Others keep three more CPUs busy, and half of all is stolen. */
    assert_int_equal(cpu_ms_at(&time, counter[1], 3250, "cpu  390 0 10 225 0 0 0 225 0 0\n"), 2500);
    /* Steal has run backwards after a guest's migration. */
    assert_int_equal(cpu_ms_at(&time, counter[1], 4250, "cpu  990 0 10 225 0 0 0 3 0 0\n"), 3500);
    unlinkat(time.proc_fd, "stat", 0);
    rmdir(folder);
    close(time.proc_fd);
    close(counter[1]);
    cpu_time_free(&time);
}

static size_t copy_after(size_t samples, size_t copied, size_t deepest, bool is_chained)
{
    struct depths depths = {0};
    for (size_t i = 0; i < samples; i++)
        depths_add(&depths, copied, i == 7 ? deepest : 300, is_chained);
    return depths_choose_copy(&depths);
}

TEST(the_copy_is_shortened_only_where_that_is_safe_and_saves)
{
    assert_int_equal(copy_after(9000, 64000, 2000, true), 16 * KIB);
    assert_int_equal(copy_after(9000, 64000, 12000, true), 24000);
    assert_int_equal(copy_after(9000, 64000, 20000, true), 0);
    assert_int_equal(copy_after(900, 64000, 2000, true), 0);
    assert_int_equal(copy_after(9000, 64000, 2000, false), 0);
    assert_int_equal(copy_after(9000, 9000, 2000, true), 0);
}

RUN_TESTS(cmocka_unit_test(the_copy_is_shortened_only_where_that_is_safe_and_saves),
          cmocka_unit_test(what_a_hypervisor_steals_is_not_cpu_time),
          cmocka_unit_test(bursts_of_round_sizes_get_their_share_of_a_counted_event),
          cmocka_unit_test(no_rate_falls_into_step_with_a_usual_period),
          cmocka_unit_test(the_thinner_keeps_its_share_in_every_phase),
          cmocka_unit_test(idling_is_told_from_interrupts_and_from_other_tasks))
