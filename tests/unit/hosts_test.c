#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/capture/budget.h"
#include "agent/capture/quirks.h"
#include "agent/capture/sizing.h"
#include "agent/privilege/sandbox.h"
#include "compat/channel.h"
#include "compat/perf/probe.h"
#include "compat/syscalls.h"

/* A simulated agent: its CPU time is a fixed part and a part for each sample. */
struct simulation {
    struct budget_settings settings;
    struct budget budget;
    struct window_cost cost;
    double fixed_share, share_per_hz;
};

static enum budget_step live_a_window(struct simulation *agent)
{
    struct window_cost *cost = &agent->cost;
    const struct pace *limit = &agent->budget.limit;
    cost->pace.frequency = MIN(cost->full_pace.frequency, limit->frequency);
    size_t room = (size_t)(MIN(cost->full_pace.ring_memory, limit->ring_memory) / cost->rings);
    cost->pace.ring_memory = cost->rings * (int64_t)choose_ring_size(1000, 64 * KIB, room);
    cost->cpu_share = agent->fixed_share + agent->share_per_hz * (double)cost->pace.frequency;
    return budget_review(&agent->budget, &agent->settings, cost);
}

static void settle(struct simulation *agent)
{
    for (int window = 0; window < 100; window++)
        live_a_window(agent);
    for (int window = 0; window < 10; window++)
        assert_int_equal(live_a_window(agent), BUDGET_KEPT);
}

TEST(budgets_are_reached_without_swinging_and_given_back)
{
    for (uint64_t round = 0, seed = 1; round < 500; round++) {
        int64_t cpus = 1 + (int64_t)seeded_below(&seed, 64);
        struct pace full = {19 + (int64_t)seeded_below(&seed, 2000), cpus * (int64_t)MIB / 4};
        struct simulation agent = {
            .settings = {0.01, 64 * MIB},
            .cost = {.full_pace = full,
                     .rings = cpus,
                     .other_memory = (int64_t)(seeded_below(&seed, 60) * MIB)},
            .fixed_share = (double)seeded_below(&seed, 20) * 1e-4,
            .share_per_hz = (double)seeded_below(&seed, 1000) * 1e-6,
        };
        agent.budget = budget_start(&agent.settings);
        settle(&agent);
        assert_true(agent.cost.cpu_share <= agent.settings.cpu_share);
        assert_true(agent.cost.other_memory + agent.cost.pace.ring_memory <= agent.settings.memory);
        agent.share_per_hz = 0;
        agent.cost.other_memory = MIB;
        settle(&agent);
        assert_memory_equal(&agent.cost.pace, &full, sizeof full);
    }
}

TEST(registers_are_mended_as_on_rhel_6)
{
#ifdef __x86_64__
    enum {
        BX = 3,
        BP = 6,
        SP = 7,
        R12 = 12
    };
    const uint32_t lost = 1 << BX | 0xf << R12;
    const struct register_quirks quirks = {{lost, lost}, true};
    uint64_t sampled[17] = {[1] = 0x7ffc1000, [6] = 0xffff880000001000, [7] = 0x7ffc0f00};
    struct perf_sample sample = {.register_abi = PERF_SAMPLE_REGS_ABI_64, .registers = sampled};
    struct registers registers;
    machine_of_sample(false, sampled, &registers);
    quirks_apply(&quirks, &sample, &registers);
    assert_int_equal(registers.value[BP], 0x7ffc1000);
    assert_true(register_is_known(&registers, BP) && register_is_known(&registers, SP));
    assert_false(register_is_known(&registers, BX) || register_is_known(&registers, R12));

    sample.register_abi = PERF_SAMPLE_REGS_ABI_32;
    machine_of_sample(true, sampled, &registers);
    quirks_apply(&quirks, &sample, &registers);
    assert_int_equal(registers.value[5], 0x7ffc1000);
    assert_int_equal(registers.known, 0x1ff & ~(1 << BX));

    /* In a system call BP is in its place. */
    sample = (struct perf_sample){
        .is_in_kernel = true, .register_abi = PERF_SAMPLE_REGS_ABI_64, sampled};
    sampled[6] = 0x7ffc2000;
    machine_of_sample(false, sampled, &registers);
    quirks_apply(&quirks, &sample, &registers);
    assert_int_equal(registers.value[BP], 0x7ffc2000);
#else
    skip();
#endif
}

static struct perf_event_attr known_to_kernel;

static int open_on_fake(const struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
    (void)pid, (void)cpu, (void)flags;
    errno = EINVAL;
    bool is_known = !(attr->flags & ~known_to_kernel.flags) &&
                    !(attr->sample_type & ~known_to_kernel.sample_type) &&
                    !(attr->read_format & ~known_to_kernel.read_format);
    return is_known ? dup(STDERR_FILENO) : -1;
}

/* Vendors backport, so features come in any combination. */
TEST(the_probe_gives_up_exactly_what_is_missing)
{
    const uint64_t flags = ATTR_SAMPLE_ID_ALL | ATTR_MMAP2 | ATTR_COMM_EXEC | ATTR_USE_CLOCKID |
                           ATTR_EXCLUDE_CALLCHAIN_USER;
    const uint64_t copies = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    for (uint64_t round = 0, seed = 1; round < 2000; round++) {
        known_to_kernel = (struct perf_event_attr){
            .flags = ATTR_MMAP | (seeded_below(&seed, UINT32_MAX) & flags),
            .sample_type = PERF_SAMPLE_IP | seeded_below(&seed, 2) * PERF_SAMPLE_CALLCHAIN |
                           seeded_below(&seed, 2) * copies,
            .read_format = seeded_below(&seed, 2) * PERF_FORMAT_LOST,
        };
        struct perf_event_attr attr = {.flags = ATTR_MMAP | flags,
                                       .sample_type =
                                           PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | copies,
                                       .read_format = PERF_FORMAT_LOST};
        struct error error;
        assert_true(perf_probe(open_on_fake, &attr, &error));
        assert_memory_equal(&attr, &known_to_kernel, sizeof attr);
    }
}

enum attempt {
    NETWORK = 1 << 0,
    DATAGRAM_PAIR = 1 << 1,
    CHANNEL = 1 << 2,
    EXEC = 1 << 3,
    READ_MEMORY = 1 << 4,
    TYPE_AT_TERMINAL = 1 << 5,
    STEER_EVENT = 1 << 6,
};

/* Each call is harmless, and without the filter works or fails for some other reason. */
static int attempts_let_through(void)
{
    int ends[2];
    char byte = 0;
    char *const arguments[] = {"", NULL};
#define PASSES(call) ((call) >= 0 || errno != EPERM)
    return PASSES(socket(AF_INET, SOCK_STREAM, 0)) * NETWORK |
           PASSES(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends)) * DATAGRAM_PAIR |
           channel_create(ends) * CHANNEL | PASSES(execv("", arguments)) * EXEC |
           PASSES(sys_process_vm_read(getpid(), (uintptr_t)&byte, &byte, 1)) * READ_MEMORY |
           PASSES(ioctl(-1, TIOCSTI, &byte)) * TYPE_AT_TERMINAL |
           PASSES(ioctl(-1, PERF_EVENT_IOC_ENABLE, 0)) * STEER_EVENT;
}

static int let_through_for(enum worker_kind kind)
{
    pid_t child = fork();
    if (child == 0)
        _exit(sandbox_enter(kind) ? attempts_let_through() : 255);
    int status = 0;
    waitpid(child, &status, 0);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

TEST(the_filter_refuses_what_each_worker_must_not_do)
{
    if (!sandbox_is_available())
        skip();
    assert_int_equal(let_through_for(WORKER_PARSER), CHANNEL);
    assert_int_equal(let_through_for(WORKER_NETWORK),
                     NETWORK | DATAGRAM_PAIR | CHANNEL | STEER_EVENT);
}

RUN_TESTS(cmocka_unit_test(budgets_are_reached_without_swinging_and_given_back),
          cmocka_unit_test(registers_are_mended_as_on_rhel_6),
          cmocka_unit_test(the_probe_gives_up_exactly_what_is_missing),
          cmocka_unit_test(the_filter_refuses_what_each_worker_must_not_do))
