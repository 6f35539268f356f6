/* aarch64. Programs for 32-bit ARM are not unwound. */
#include "unwind/machine.h"

#ifdef __aarch64__
#include <elf.h>

#include "unwind/aarch64/scan.h"

/* X0 to X30, SP, PC: the order of DWARF's numbers, and of a signal context too. */
enum {
    REGISTER_COUNT = 32
};
const uint64_t perf_register_mask = (1ULL << (REGISTER_COUNT + 1)) - 1;

static void set_registers(const uint64_t *values, struct registers *registers)
{
    memcpy(registers->value, values, REGISTER_COUNT * sizeof *values);
    registers->known = UINT32_MAX;
    registers->pc = values[REGISTER_COUNT];
}

static bool restore_signal_context(const struct memory *stack, struct registers *registers)
{
    /* Past siginfo_t, the head of ucontext_t, and the fault address. */
    const uint64_t saved = registers->value[AARCH64_SP] + 128 + 176 + 8;
    uint64_t values[REGISTER_COUNT + 1];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (!memory_read(stack, saved + i * 8, 8, &values[i]))
            return false;
    set_registers(values, registers);
    return true;
}

static struct machine aarch64 = {
    .elf_machine = EM_AARCH64,
    .word_size = 8,
    .register_count = REGISTER_COUNT,
    .sp = AARCH64_SP,
    .return_column = AARCH64_LR,
    .has_link_register = true,
    .tracked = {AARCH64_FP},
    .tracked_count = 1,
    .tracked_mask = 1U << AARCH64_FP,
    .scan = aarch64_scan,
    .call_before = aarch64_call_before,
    .restore_signal_context = restore_signal_context,
};

/* Which bits hold a signature depends on the kernel's address size, so the CPU is asked to strip
 * one. XPACLRI, given by number for old assemblers, does nothing on a CPU that cannot sign. */
__attribute__((constructor)) static void find_code_address_mask(void)
{
    register uint64_t highest_user_address __asm__("x30") = (1ULL << 55) - 1;
    __asm__("hint #7" : "+r"(highest_user_address));
    aarch64.code_address_mask = highest_user_address;
}

const struct machine *machine_of_sample(bool is_32_bit, const uint64_t *sampled,
                                        struct registers *registers)
{
    set_registers(sampled, registers);
    return is_32_bit ? NULL : &aarch64;
}

const struct machine *machine_of_elf(unsigned elf_machine)
{
    return elf_machine == EM_AARCH64 ? &aarch64 : NULL;
}
#endif
