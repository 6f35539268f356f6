/* x86-64, and the 32-bit programs that run on it. */
#include "unwind/machine.h"

#include <elf.h>

#include "unwind/x86/prologue.h"
#include "unwind/x86/scan.h"

/* AX BX CX DX SI DI BP SP IP, then R8 to R15. */
const uint64_t perf_register_mask = 0xff01ff;
enum {
    SAMPLED_IP = 8
};

/* By DWARF number, the position among the sampled registers. */
static const uint8_t sampled_64[] = {0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8};
static const uint8_t sampled_32[] = {0, 2, 3, 1, 7, 6, 4, 5, 8};

static bool restore_signal_context_64(const struct memory *stack, struct registers *registers)
{
    /* By DWARF number, the position in ucontext_t's gregs, which start at this offset. */
    static const uint8_t saved[] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16};
    const uint64_t gregs = registers->value[7] + 40;
    struct registers restored = {.known = (1U << COUNT_OF(saved)) - 1};
    for (size_t i = 0; i < COUNT_OF(saved); i++)
        if (!memory_read(stack, gregs + saved[i] * 8, 8, &restored.value[i]))
            return false;
    restored.pc = restored.value[16];
    *registers = restored;
    return true;
}

static const struct machine x86_64 = {
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .register_count = COUNT_OF(sampled_64),
    .sp = 7,
    .return_column = 16,
    .tracked = {6, 3, 12, 13, 14, 15},
    .tracked_count = 6,
    .tracked_mask = 1 << 6 | 1 << 3 | 0xf << 12,
    .code_address_mask = UINT64_MAX,
    .scan = x86_scan,
    .read_epilogue = x86_read_epilogue,
    .read_prologue = x86_read_prologue,
    .moves_sp = x86_moves_sp,
    .call_before = x86_call_before,
    .restore_signal_context = restore_signal_context_64,
};

static const struct machine x86_32 = {
    .elf_machine = EM_386,
    .word_size = 4,
    .register_count = COUNT_OF(sampled_32),
    .sp = 4,
    .return_column = 8,
    .tracked = {5, 3, 6, 7},
    .tracked_count = 4,
    .tracked_mask = 1 << 5 | 1 << 3 | 1 << 6 | 1 << 7,
    .code_address_mask = UINT32_MAX,
    .scan = x86_scan,
    .read_epilogue = x86_read_epilogue,
    .read_prologue = x86_read_prologue,
    .moves_sp = x86_moves_sp,
    .call_before = x86_call_before,
};

const struct machine *machine_of_sample(bool is_32_bit, const uint64_t *sampled,
                                        struct registers *registers)
{
    const struct machine *machine = is_32_bit ? &x86_32 : &x86_64;
    const uint8_t *positions = is_32_bit ? sampled_32 : sampled_64;
    for (unsigned i = 0; i < machine->register_count; i++)
        registers->value[i] = sampled[positions[i]] & machine->code_address_mask;
    registers->known = (1U << machine->register_count) - 1;
    registers->pc = sampled[SAMPLED_IP] & machine->code_address_mask;
    return machine;
}

const struct machine *machine_of_elf(unsigned elf_machine)
{
    return elf_machine == EM_X86_64 ? &x86_64 : elf_machine == EM_386 ? &x86_32 : NULL;
}
