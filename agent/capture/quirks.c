#include "agent/capture/quirks.h"

#include <sys/mman.h>

#include "compat/clock.h"
#include "compat/file.h"
#include "compat/perf/probe.h"
#include "compat/perf/rings.h"

#ifdef __x86_64__

#define TRIAL_PERIOD (NS_PER_MS / 5)
/* Reached only where timers are as coarse as the scheduler's tick. */
#define TRIAL_CPU_LIMIT (40 * NS_PER_MS)
/* A guest counts the time that its host takes away, and its timers do not fire then. */
#define EMPTY_TRIAL_CPU_LIMIT (400 * NS_PER_MS)
/* What the slow way into a system call leaves as CX. */
#define SLOW_WAY_MARK UINT64_MAX
#define MARK UINT64_C(0x01df1a3e00000000)

enum {
    DX = 1,
    BX = 3,
    BP = 6,
    SP = 7,
    R10 = 10,
    BP_32 = 5,
    SAMPLED_AX = 0,
    SAMPLED_CX = 2,
    SAMPLED_BP = 6,
    SAMPLED_IP = 8,
    CALLEE_SAVED = 1 << BX | 1 << BP | 0xf << 12,
};

/* Counts DX up from `first` to `last`, and keeps register N at DX + (N << 48). As the values never
 * repeat, one that an earlier entry left on the kernel's stack cannot pass. With a `path`, each
 * round is spent in access(), at an SP of its own that R10 repeats. */
void hold_known_values(const char *path, uint64_t last, uint64_t first);
extern const char after_known_syscall[];
__asm__(".pushsection .text\n"
        ".type hold_known_values, @function\n"
        "hold_known_values:\n"
        "    .irp r, rbx, rbp, r12, r13, r14, r15; push %\\r; .endr\n"
        "    mov %rsi, %r8\n"
        "    mov %rsp, %r9\n"
        "    xor %esi, %esi\n"
        "    movabs $3 << 48, %rbx; movabs $6 << 48, %rbp\n"
        "    .irp n, 12, 13, 14, 15; movabs $\\n << 48, %r\\n; .endr\n"
        "    .irp r, rbx, rbp, r12, r13, r14, r15; add %rdx, %\\r; .endr\n"
        "1:  .irp r, rdx, rbx, rbp, r12, r13, r14, r15; inc %\\r; .endr\n"
        "    test %rdi, %rdi\n"
        "    jz 2f\n"
        "    lea -16(%rsp), %r10\n"
        "    mov %r10, %rsp\n"
        "    mov $21, %eax\n"
        "    syscall\n"
        "after_known_syscall:\n"
        "2:  cmp %r8, %rdx\n"
        "    jb 1b\n"
        "    xor %edx, %edx\n"
        "    mov %r9, %rsp\n"
        "    .irp r, r15, r14, r13, r12, rbp, rbx; pop %\\r; .endr\n"
        "    ret\n"
        ".size hold_known_values, . - hold_known_values\n"
        ".popsection");

struct trial {
    bool is_in_kernel;
    unsigned samples;
    uint32_t seen_right;
    bool saw_bp_in_bx, saw_stale_sp;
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
    if (record->type != PERF_RECORD_SAMPLE || !record->sample.registers ||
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
    /* Another tracer may be keeping SP right for now, and the mark gives that away. */
    trial->saw_stale_sp |= registers.pc == (uintptr_t)after_known_syscall &&
                           (registers.value[SP] != registers.value[R10] ||
                            record->sample.registers[SAMPLED_CX] == SLOW_WAY_MARK);
}

/* A register that is ever right was saved. Several samples are needed to call one lost, since at
 * the very edge of a system call even a saved one is not in place. One sample that is all right
 * ends the trial, unless the kernel is suspect already. */
static struct trial run_trial(struct rings *rings, bool is_in_kernel, bool is_suspect)
{
    const unsigned enough = is_in_kernel ? 8 : 3;
    const uint64_t rounds = is_in_kernel ? 16 : 16384;
    char long_way_to_root[256] = "";
    for (size_t i = 0; i + 1 < sizeof long_way_to_root; i++)
        long_way_to_root[i] = i % 2 ? '.' : '/';
    struct trial trial = {.is_in_kernel = is_in_kernel};
    int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (uint64_t first = MARK;
         trial.samples < enough && (is_suspect || trial.seen_right != CALLEE_SAVED) &&
         clock_ns(CLOCK_THREAD_CPUTIME_ID) - began <
             (trial.samples ? TRIAL_CPU_LIMIT : EMPTY_TRIAL_CPU_LIMIT);
         first += 2 * rounds) {
        hold_known_values(is_in_kernel ? long_way_to_root : NULL, first + rounds, first);
        rings_drain(rings, judge, &trial);
    }
    return trial;
}

static void learn(struct rings *rings, struct register_quirks *quirks)
{
    struct trial user = run_trial(rings, false, false);
    if (!user.samples)
        return;
    quirks->has_bp_in_bx = user.saw_bp_in_bx;
    quirks->lost[0] = CALLEE_SAVED & ~user.seen_right & ~((uint32_t)user.saw_bp_in_bx << BP);
    struct trial kernel = {.seen_right = CALLEE_SAVED};
    bool is_suspect = user.seen_right != CALLEE_SAVED;
    if (!(rings->attr.flags & ATTR_EXCLUDE_KERNEL) &&
        !(kernel = run_trial(rings, true, is_suspect)).samples)
        kernel = (struct trial){.seen_right = 1 << BP, .saw_stale_sp = is_suspect};
    quirks->has_stale_sp = kernel.saw_stale_sp;
    /* The way into the kernel may have been an interrupt too. */
    quirks->lost[1] = quirks->lost[0] | (CALLEE_SAVED & ~kernel.seen_right);
}

struct register_quirks quirks_find(const struct perf_event_attr *attr)
{
    const uint32_t all_but_bp = CALLEE_SAVED & ~(1 << BP);
    struct register_quirks quirks = {{all_but_bp, all_but_bp}, true, true};
    const struct perf_event_attr own = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = TRIAL_PERIOD,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER,
        .flags = attr->flags & ATTR_EXCLUDE_KERNEL,
        .sample_regs_user = perf_register_mask,
    };
    const size_t page = (size_t)getpagesize();
    AUTO_CLOSE int fd = perf_open(&own, 0, -1, 0);
    if (fd < 0 && !(attr->sample_type & PERF_SAMPLE_REGS_USER))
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
    bool is_32_bit = sample->register_abi == PERF_SAMPLE_REGS_ABI_32;
    uint32_t lost = quirks->lost[sample->is_in_kernel];
    if (quirks->has_bp_in_bx && (int64_t)sample->registers[SAMPLED_BP] < 0)
        registers->value[is_32_bit ? BP_32 : BP] = registers->value[BX];
    if (is_32_bit)
        lost = (lost & 1U << BX) | (lost >> BP & 1) << BP_32;
    registers->known &= ~lost;
}

/* The timer's own interrupt frame then lies where the registers are about to go. */
bool quirks_doubt_pc(const struct register_quirks *quirks, const struct perf_sample *sample)
{
    return quirks->has_stale_sp && sample->is_in_kernel &&
           (sample->registers[SAMPLED_AX] == sample->ip ||
            sample->registers[SAMPLED_CX] == sample->ip);
}

bool follows_syscall(const struct code_range *code, uint64_t pc)
{
    const uint64_t syscall_instruction = 0x050f;
    if (!code || !code->image)
        return false;
    uint64_t before = pc - code->bias - 2;
    struct memory bytes = image_code(code->image, before);
    uint64_t instruction;
    return memory_read(&bytes, before, 2, &instruction) && instruction == syscall_instruction;
}

bool quirks_doubt_sp(const struct register_quirks *quirks, const struct perf_sample *sample,
                     const struct code_range *code)
{
    if (!quirks->has_stale_sp || !sample->is_in_kernel ||
        sample->register_abi == PERF_SAMPLE_REGS_ABI_32)
        return false;
    /* A call that began before we did lacks the mark. */
    if (quirks->has_slow_syscalls && sample->registers[SAMPLED_CX] == SLOW_WAY_MARK)
        return false;
    return follows_syscall(code, sample->registers[SAMPLED_IP]);
}

bool quirks_may_be_new_thread(const struct perf_sample *sample)
{
    return sample->registers[SAMPLED_CX] == SLOW_WAY_MARK && sample->registers[SAMPLED_AX] == 0;
}

#else /* Other architectures have always saved every register. */

struct register_quirks quirks_find(const struct perf_event_attr *attr)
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

bool quirks_doubt_pc(const struct register_quirks *quirks, const struct perf_sample *sample)
{
    (void)quirks;
    (void)sample;
    return false;
}

bool quirks_doubt_sp(const struct register_quirks *quirks, const struct perf_sample *sample,
                     const struct code_range *code)
{
    (void)quirks;
    (void)sample;
    (void)code;
    return false;
}

bool follows_syscall(const struct code_range *code, uint64_t pc)
{
    (void)code;
    (void)pc;
    return false;
}

bool quirks_may_be_new_thread(const struct perf_sample *sample)
{
    (void)sample;
    return false;
}

#endif

/* An event on this tracepoint is enough, though it is on one thread and is never switched on. */
int quirks_slow_syscalls(struct register_quirks *quirks)
{
    long id = read_number("/sys/kernel/debug/tracing/events/raw_syscalls/sys_enter/id", 0);
    if (!id)
        id = read_number("/sys/kernel/debug/tracing/events/syscalls/sys_enter/id", 0); /* RHEL 6 */
    const struct perf_event_attr attr = {
        .type = PERF_TYPE_TRACEPOINT, .config = (uint64_t)id, .flags = ATTR_DISABLED};
    int fd = id ? perf_open(&attr, 0, -1, 0) : -1;
    quirks->has_slow_syscalls = fd >= 0;
    return fd;
}
