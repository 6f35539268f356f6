#include "agent/capture/quirks.h"

#include <sys/mman.h>

#include "compat/clock.h"
#include "compat/perf/probe.h"
#include "compat/perf/rings.h"

#ifdef __x86_64__

#define TRIAL_PERIOD (NS_PER_MS / 5)
/* Reached only where timers are as coarse as the scheduler's tick. */
#define TRIAL_CPU_LIMIT (40 * NS_PER_MS)
#define MARK UINT64_C(0x01df1a3e00000000)

enum {
    DX = 1,
    BX = 3,
    BP = 6,
    BP_32 = 5,
    SAMPLED_BP = 6,
    CALLEE_SAVED = 1 << BX | 1 << BP | 0xf << 12,
};

/* Counts DX up from `first` to `last`, and keeps register N at DX + (N << 48). As the values never
 * repeat, one that an earlier entry left on the kernel's stack cannot pass. With a `path`, each
 * round is spent in access(). */
void hold_known_values(const char *path, uint64_t last, uint64_t first);
__asm__(".pushsection .text\n"
        ".type hold_known_values, @function\n"
        "hold_known_values:\n"
        "    .irp r, rbx, rbp, r12, r13, r14, r15; push %\\r; .endr\n"
        "    mov %rsi, %r8\n"
        "    xor %esi, %esi\n"
        "    movabs $3 << 48, %rbx; movabs $6 << 48, %rbp\n"
        "    .irp n, 12, 13, 14, 15; movabs $\\n << 48, %r\\n; .endr\n"
        "    .irp r, rbx, rbp, r12, r13, r14, r15; add %rdx, %\\r; .endr\n"
        "1:  .irp r, rdx, rbx, rbp, r12, r13, r14, r15; inc %\\r; .endr\n"
        "    test %rdi, %rdi\n"
        "    jz 2f\n"
        "    mov $21, %eax\n"
        "    syscall\n"
        "2:  cmp %r8, %rdx\n"
        "    jb 1b\n"
        "    xor %edx, %edx\n"
        "    .irp r, r15, r14, r13, r12, rbp, rbx; pop %\\r; .endr\n"
        "    ret\n"
        ".size hold_known_values, . - hold_known_values\n"
        ".popsection");

struct trial {
    bool is_in_kernel;
    unsigned samples;
    uint32_t seen_right;
    bool saw_bp_in_bx;
};

static bool holds_value_of(const struct registers *registers, unsigned holder, uint64_t number)
{
    /* The interrupt may have come between two increments. */
    return registers->value[DX] + (number << 48) - registers->value[holder] <= 1;
}

static void judge(void *context, const struct perf_record *record)
{
    struct trial *trial = context;
    struct registers registers;
    if (record->type != RECORD_SAMPLE || !record->sample.registers ||
        record->sample.is_in_kernel != trial->is_in_kernel)
        return;
    machine_of_sample(false, record->sample.registers, &registers);
    if (registers.value[DX] >> 32 != MARK >> 32)
        return;
    trial->samples++;
    for (unsigned number = 0; number < MAX_REGISTERS; number++)
        if (CALLEE_SAVED >> number & 1 && holds_value_of(&registers, number, number))
            trial->seen_right |= 1U << number;
    trial->saw_bp_in_bx |= holds_value_of(&registers, BX, BP);
}

/* A register that is ever right was saved. Several samples are needed to call one lost, since at
 * the very edge of a system call even a saved one is not in place. */
static struct trial run_trial(struct rings *rings, bool is_in_kernel)
{
    const unsigned enough = is_in_kernel ? 8 : 3;
    const uint64_t rounds = is_in_kernel ? 16 : 16384;
    char long_way_to_root[256] = "";
    for (size_t i = 0; i + 1 < sizeof long_way_to_root; i++)
        long_way_to_root[i] = i % 2 ? '.' : '/';
    struct trial trial = {.is_in_kernel = is_in_kernel};
    int64_t limit = clock_ns(CLOCK_THREAD_CPUTIME_ID) + TRIAL_CPU_LIMIT;
    for (uint64_t first = MARK; trial.samples < enough && trial.seen_right != CALLEE_SAVED &&
                                clock_ns(CLOCK_THREAD_CPUTIME_ID) < limit;
         first += 2 * rounds) {
        hold_known_values(is_in_kernel ? long_way_to_root : NULL, first + rounds, first);
        rings_drain(rings, judge, &trial);
    }
    return trial;
}

static void learn(struct rings *rings, struct register_quirks *quirks)
{
    struct trial user = run_trial(rings, false);
    if (!user.samples)
        return;
    quirks->has_bp_in_bx = user.saw_bp_in_bx;
    quirks->lost[0] = CALLEE_SAVED & ~user.seen_right & ~((uint32_t)user.saw_bp_in_bx << BP);
    struct trial kernel = {.seen_right = CALLEE_SAVED};
    if (!(rings->attr.flags & ATTR_EXCLUDE_KERNEL) && !(kernel = run_trial(rings, true)).samples)
        kernel.seen_right = 1 << BP;
    /* The way into the kernel may have been an interrupt too. */
    quirks->lost[1] = quirks->lost[0] | (CALLEE_SAVED & ~kernel.seen_right);
}

struct register_quirks quirks_find(const struct perf_attr *attr)
{
    const uint32_t all_but_bp = CALLEE_SAVED & ~(1 << BP);
    struct register_quirks quirks = {{all_but_bp, all_but_bp}, true};
    const struct perf_attr own = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_CPU_CLOCK,
        .sample_period = TRIAL_PERIOD,
        .sample_type = SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_REGS_USER,
        .flags = attr->flags & ATTR_EXCLUDE_KERNEL,
        .sample_regs_user = perf_register_mask,
    };
    const size_t page = (size_t)getpagesize();
    AUTO_CLOSE int fd = perf_open(&own, 0, -1, 0);
    if (fd < 0 && !(attr->sample_type & SAMPLE_REGS_USER))
        return (struct register_quirks){{0}};
    void *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return quirks;
    struct rings rings;
    rings_init(&rings, &own);
    rings_add(&rings, memory, page);
    learn(&rings, &quirks);
    rings_free(&rings);
    munmap(memory, 2 * page);
    return quirks;
}

void quirks_apply(const struct register_quirks *quirks, const struct perf_sample *sample,
                  struct registers *registers)
{
    bool is_32_bit = sample->register_abi == REGS_ABI_32;
    uint32_t lost = quirks->lost[sample->is_in_kernel];
    if (quirks->has_bp_in_bx && (int64_t)sample->registers[SAMPLED_BP] < 0)
        registers->value[is_32_bit ? BP_32 : BP] = registers->value[BX];
    if (is_32_bit)
        lost = (lost & 1U << BX) | (lost >> BP & 1) << BP_32;
    registers->known &= ~lost;
}

#else /* Other architectures have always saved every register. */

struct register_quirks quirks_find(const struct perf_attr *attr)
{
    (void)attr;
    return (struct register_quirks){{0}};
}

void quirks_apply(const struct register_quirks *quirks, const struct perf_sample *sample,
                  struct registers *registers)
{
    (void)quirks;
    (void)sample;
    (void)registers;
}

#endif
