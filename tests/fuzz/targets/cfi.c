/* The expressions of CFI, and the machine code that is read where there is no CFI. */
#include <dwarf.h>
#include <elf.h>

#include "tests/fuzz/fuzz.h"
#include "unwind/aarch64/scan.h"
#include "unwind/expression.h"

enum {
    EXPRESSION,
    LOCATION,
    X86_CODE,
    AARCH64_CODE,
    KIND_MASK = 3,
    IS_32_BIT = 4,
    IS_RETURN_ADDRESS = 8,
    IS_GO = 16,
    MEMORY_AT = 0x1000,
    MAX_OPS = 64,
};

static struct memory next_memory(struct cursor *input)
{
    struct cursor bytes = next_part(input);
    return (struct memory){MEMORY_AT, bytes.at, bytes.left};
}

/* Each operation is its atom, and two operands as zigzag varints. It takes one byte of CFI. */
static bool evaluate(const struct machine *machine, bool is_location, struct cursor *input)
{
    Dwarf_Op ops[MAX_OPS];
    size_t count = 0;
    for (struct cursor text = next_part(input); text.left && count < MAX_OPS; count++) {
        ops[count] = (Dwarf_Op){cursor_u8(&text), .offset = count};
        uint64_t first = cursor_varint(&text), second = cursor_varint(&text);
        ops[count].number = first >> 1 ^ -(first & 1);
        ops[count].number2 = second >> 1 ^ -(second & 1);
    }
    AUTO_FREE Dwarf_Op *exact = memcpy(allocate(count, sizeof *ops), ops, count * sizeof *ops);
    struct memory stack = next_memory(input);
    struct registers registers = {MEMORY_AT, UINT16_MAX};
    register_set(&registers, machine->sp, MEMORY_AT);
    uint64_t result;
    return expression_evaluate(exact, count, is_location,
                               &(struct expression_inputs){machine, &registers, &stack, MEMORY_AT},
                               &result) == EVALUATED;
}

static bool scan(const struct machine *machine, uint8_t mode, struct cursor *input)
{
    uint64_t pc = MEMORY_AT + cursor_u8(input), target = 0;
    struct scan_request request = {machine, next_memory(input), pc, mode & IS_RETURN_ADDRESS,
                                   mode & IS_GO};
    bool is_x86 = (mode & KIND_MASK) == X86_CODE;
    (is_x86 ? machine->call_before : aarch64_call_before)(&request.code, pc, &target);
    struct rule rule = (is_x86 ? machine->scan : aarch64_scan)(&request);
    REQUIRE(rule.kind != RULE_SCANNED || rule.cfa_register <= (is_x86 ? 16 : AARCH64_SP));
    if (is_x86) {
        REQUIRE(machine->read_epilogue(&request).rule.cfa_register <= 16);
        REQUIRE(machine->read_prologue(&request, MEMORY_AT, pc + 1).layout.rule.cfa_register <= 16);
        machine->moves_sp(&request, pc + 100);
    }
    return rule.kind == RULE_SCANNED;
}

static bool run(uint8_t mode, struct cursor *input)
{
    const struct machine *machine = machine_of_elf(mode & IS_32_BIT ? EM_386 : EM_X86_64);
    return (mode & KIND_MASK) <= LOCATION ? evaluate(machine, mode & LOCATION, input)
                                          : scan(machine, mode, input);
}

static void add_seeds(seed_list *seeds)
{
    static const uint8_t ops[][3] = {
        {DW_OP_lit1}, {DW_OP_bra, 2},         {DW_OP_nop},   {DW_OP_nop},  {DW_OP_nop},
        {DW_OP_nop},  {DW_OP_call_frame_cfa}, {DW_OP_deref}, {DW_OP_lit3}, {DW_OP_shl}};
    static const uint64_t stack[] = {MEMORY_AT >> 3, 2};
    for (int mode = EXPRESSION; mode <= (uint8_t)LOCATION; mode++) {
        seed_begin(seeds, mode);
        seed_part(seeds, ops, sizeof ops);
        seed_part(seeds, stack, sizeof stack);
    }
    /* From offset 1: a frame, a branch, a vector instruction, a call, and the way back. */
    static const char x86[] = "\x01\x55\x53\x48\x83\xec\x18\x74\x04\xc5\xf8\x28\xc1\xe8\0\0\0\0"
                              "\x48\x83\xc4\x18\x5b\x5d\xc3";
    static const char aarch64[] = "\x04\xfd\x7b\xbe\xa9\x40\0\0\xb4\0\0\0\x94\xfd\x7b\xc2\xa8"
                                  "\xc0\x03\x5f\xd6";
    seed_begin(seeds, X86_CODE);
    seed_part(seeds, x86, sizeof x86 - 1);
    seed_begin(seeds, AARCH64_CODE);
    seed_part(seeds, aarch64, sizeof aarch64 - 1);
}

const struct fuzz_target cfi_target = {"cfi", add_seeds, run};
