/* Finds where the template interpreter builds and removes its frames. See generate_normal_entry and
 * generate_fixed_frame in cpu/x86/templateInterpreterGenerator_x86.cpp, and remove_activation in
 * cpu/x86/interp_masm_x86.cpp. */
#include "runtimes/hotspot/x86/exits.h"
#include "runtimes/hotspot/x86/instructions.h"

#define MAX_INSTRUCTIONS_TO_JUMP 6
#define MOVE_BYTE_TO_MEMORY 0xc6

/* pop rax; lea r14, [rsp + rcx * 8 - 8]. The locals are then pushed where the address was. */
#define TAKES_RETURN_ADDRESS "\x58\x4c\x8d\x74\xcc\xf8"
/* push rax; push rbp; mov rbp, rsp; push r13 */
#define BUILDS_FRAME "\x50\x55\x48\x8b\xec\x41\x55"

static uint8_t dwarf_number(unsigned hardware_number)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return hardware_number < COUNT_OF(numbers) ? numbers[hardware_number]
                                               : (uint8_t)hardware_number;
}

static uint64_t find_bytes(const struct memory *code, uint64_t from, uint64_t end,
                           const char *bytes)
{
    struct cursor rest = cursor_at(code, from);
    const uint8_t *found = rest.failed || from >= end
                               ? NULL
                               : memmem(rest.at, MIN(rest.left, end - from), bytes, strlen(bytes));
    return found ? from + (uint64_t)(found - rest.at) : end;
}

/* Callers leave their SP in R13. The entries of intrinsics, such as Math.sin, build no frame. */
void find_entry_spans(const struct memory *code, uint64_t start, uint64_t end,
                      frameless_spans *spans)
{
    uint64_t builds = find_bytes(code, start, end, BUILDS_FRAME);
    uint64_t takes = find_bytes(code, start, builds, TAKES_RETURN_ADDRESS);
    const struct {
        uint64_t end;
        struct frame_exit exit;
    } steps[] = {
        {takes + 1, exit_without_frame(0)},
        {builds + 1, exit_by_register(RAX)},
        {builds + 2, exit_without_frame(0)},
        {builds + 5, exit_without_frame(1)},
    };
    for (size_t i = 0; i < COUNT_OF(steps); start = steps[i++].end)
        frameless_spans_add(spans, (struct frameless_span){start, MIN(steps[i].end, end),
                                                           with_sp_in(R13, steps[i].exit), true});
}

/* A return is `leave; pop A; mov rsp, B`, and soon after that `jmp A`. */
static void add_return_spans(frameless_spans *spans, const struct memory *code, uint64_t pc)
{
    struct instruction pop = instruction_at(code, pc);
    /* From JDK 25, a store clears a flag of JFR's in between. */
    if (pop.fields.opcode == MOVE_BYTE_TO_MEMORY)
        pop = instruction_at(code, pop.next);
    struct instruction move = instruction_at(code, pop.next);
    if ((pop.fields.opcode & ~7U) != 0x58 || move.fields.opcode != 0x8b || move.fields.has_memory ||
        move.fields.reg != X86_SP)
        return;
    uint8_t sp = dwarf_number(move.fields.base);
    struct frame_exit popped = exit_by_register(dwarf_number(pop.fields.opcode_register));
    uint64_t end = move.next;
    for (int count = 0; count < MAX_INSTRUCTIONS_TO_JUMP; count++) {
        struct instruction it = instruction_at(code, end);
        end = MAX(end, it.next);
        if (it.flow != FLOW_GOES_ON && it.flow != FLOW_BRANCHES)
            break;
    }
    frameless_spans_add(
        spans, (struct frameless_span){pc, pop.next, with_sp_in(sp, exit_without_frame(0)), false});
    frameless_spans_add(
        spans, (struct frameless_span){pop.next, move.next, with_sp_in(sp, popped), false});
    frameless_spans_add(spans, (struct frameless_span){move.next, end, popped, false});
}

void find_return_spans(const struct memory *code, uint64_t start, uint64_t end,
                       frameless_spans *spans)
{
    for (uint64_t pc = start; (pc = find_bytes(code, pc, end, LEAVE)) < end;)
        add_return_spans(spans, code, ++pc);
}
