#include "runtimes/hotspot/x86/exits.h"

#include "runtimes/hotspot/x86/instructions.h"

#define MAX_INSTRUCTIONS_TO_POP 48
#define MAX_ADAPTER_INSTRUCTIONS 160
#define MAX_STUB_INSTRUCTIONS 400
#define MAX_DIGEST_INSTRUCTIONS 4000
#define MAX_PUSHED 8192

#define PUSH_RBP "\x55"
#define COPY_SP_TO_RBP "\x48\x8b\xec"
#define POP_RBP "\x5d"
#define PUSH_RAX "\x50"
#define POP_RAX "\x58"
#define STORE_RAX_AT_SP "\x48\x89\x04\x24"
#define LOAD_RAX_FROM_SP "\x48\x8b\x04\x24"
#define LOAD_SP_FROM_FRAME "\x48\x8b\xa4\x24"
#define COPY_SP_TO_R13 "\x4c\x8b\xec"
#define COPY_R13_TO_SP "\x49\x8b\xe5"
#define POINT_R13_ABOVE_SP "\x4c\x8d\x6c\x24\x08"

static int64_t change_of_sp(const struct x86_instruction *it)
{
    enum {
        ADD = 0,
        SUB = 5,
        PUSH = 6
    };
    unsigned op = it->opcode;
    if ((op == 0x81 || op == 0x83) && !it->has_memory && it->base == X86_SP)
        return it->reg == ADD ? it->immediate : it->reg == SUB ? -it->immediate : 0;
    if ((op & ~7U) == 0x50 || op == 0x68 || op == 0x6a || op == 0x9c ||
        (op == 0xff && it->reg == PUSH))
        return -(int64_t)WORD_SIZE;
    return (op & ~7U) == 0x58 || op == 0x8f || op == 0x9d ? (int64_t)WORD_SIZE : 0;
}

/* Around some helpers, compiled code pushes beyond its frame. That shows by what it pops next. */
static uint32_t bytes_pushed(const struct memory *code, uint64_t pc)
{
    int64_t most = 0;
    int64_t popped = 0;
    for (int count = 0; count < MAX_INSTRUCTIONS_TO_POP && most < MAX_PUSHED; count++) {
        struct instruction it = instruction_at(code, pc);
        if (it.flow >= FLOW_RETURNS || code_starts_with(code, pc, POP_RBP) ||
            code_starts_with(code, it.next, POP_RBP))
            break;
        popped += change_of_sp(&it.fields);
        most = MAX(most, popped);
        pc = it.flow == FLOW_JUMPS ? it.target : it.next;
    }
    return (uint32_t)most;
}

/* Frames are built by `push rbp; sub rsp` or by `sub rsp; mov [rsp + n], rbp`, and left by
 * `add rsp; pop rbp`. Only the steps between those pairs need the code: before and after them, SP
 * is off its alignment, which the walk notices. See verified_entry in
 * cpu/x86/macroAssembler_x86.cpp (c2_MacroAssembler_x86.cpp in JDK 21). */
struct frame_exit exit_of_method(const struct memory *code, uint64_t pc, uint32_t frame_size)
{
    const int64_t below_rbp = (int64_t)(frame_size - 2 * WORD_SIZE);
    if (code_starts_with(code, pc, COPY_SP_TO_RBP))
        pc += strlen(COPY_SP_TO_RBP);
    struct x86_instruction it = instruction_at(code, pc).fields;
    bool follows_push = code_starts_with(code, pc - 1, PUSH_RBP) ||
                        code_starts_with(code, pc - 4, PUSH_RBP COPY_SP_TO_RBP);
    if (code_starts_with(code, pc, POP_RBP) || (follows_push && change_of_sp(&it) == -below_rbp))
        return exit_of_frame(2 * WORD_SIZE);
    struct frame_exit exit = exit_of_frame(frame_size + bytes_pushed(code, pc));
    if (it.opcode == 0x89 && it.reg == X86_BP && it.has_memory && it.base == X86_SP &&
        it.displacement == below_rbp)
        exit.fp_slot = 0;
    return exit;
}

/* Adapters take the return address into RAX while they move arguments, and leave their caller's SP
 * in R13. What they are yet to do shows how far they have come. See gen_c2i_adapter and
 * gen_i2c_adapter in cpu/x86/sharedRuntime_x86_64.cpp. */
struct frame_exit exit_of_adapter(const struct memory *code, uint64_t pc)
{
    struct frame_exit exit = exit_without_frame(0);
    bool is_placed = false;
    for (int count = 0; count < MAX_ADAPTER_INSTRUCTIONS; count++) {
        struct instruction it = instruction_at(code, pc);
        /* A check of the receiver or of its class comes first, and ends in a jump to the runtime.
         * R13 is then still that of some earlier call. */
        if (it.flow == FLOW_JUMPS)
            return exit;
        if (it.flow > FLOW_JUMPS)
            break;
        if (code_starts_with(code, pc, COPY_R13_TO_SP))
            return (struct frame_exit){.base = R13, .top = WORD_SIZE};
        if (code_starts_with(code, pc, COPY_SP_TO_R13) ||
            code_starts_with(code, pc, POINT_R13_ABOVE_SP))
            return is_placed || !code_starts_with(code, pc - 1, POP_RAX) ? exit
                                                                         : exit_by_register(RAX);
        bool stores =
            code_starts_with(code, pc, PUSH_RAX) || code_starts_with(code, pc, STORE_RAX_AT_SP);
        if (stores && !is_placed)
            exit = exit_by_register(RAX);
        is_placed |= stores || code_starts_with(code, pc, POP_RAX) ||
                     code_starts_with(code, pc, LOAD_RAX_FROM_SP);
        pc = it.next;
    }
    return with_sp_in(R13, exit);
}

/* For stubs that defeat the scan, because they reload every register or end in a jump. */
static bool exit_straight_ahead(const struct memory *code, uint64_t pc, struct frame_exit *exit)
{
    int64_t popped = 0;
    for (int count = 0; count < MAX_STUB_INSTRUCTIONS && llabs(popped) < MAX_PUSHED; count++) {
        struct instruction it = instruction_at(code, pc);
        bool is_entering = code_starts_with(code, pc, PUSH_RBP COPY_SP_TO_RBP);
        if (is_entering || code_starts_with(code, pc, COPY_SP_TO_RBP)) {
            *exit = exit_without_frame(!is_entering);
            return true;
        }
        if (code_starts_with(code, pc, LEAVE)) {
            struct x86_instruction after = instruction_at(code, it.next).fields;
            bool has_word_below_return = after.opcode == 0x83 && change_of_sp(&after) == WORD_SIZE;
            *exit = (struct frame_exit){.base = RBP,
                                        .top = (2 + has_word_below_return) * (int32_t)WORD_SIZE,
                                        .fp_slot = 2 + has_word_below_return};
            return true;
        }
        if (code_starts_with(code, pc, POP_RBP)) {
            *exit = exit_of_frame((uint32_t)popped + 2 * WORD_SIZE);
            return popped >= 0;
        }
        if (it.flow >= FLOW_RETURNS)
            break;
        popped += change_of_sp(&it.fields);
        pc = it.flow == FLOW_JUMPS ? it.target : it.next;
    }
    return false;
}

/* Digests align SP, keep the old one in their frame, and use RBP for their rounds. They end with
 * `mov rsp, [rsp + n]`, some pops and `leave`. */
static bool exit_by_kept_sp(const struct memory *code, uint64_t pc, struct frame_exit *exit)
{
    *exit = (struct frame_exit){.base = RSP, .top = 2 * WORD_SIZE, .fp_slot = 2};
    for (int count = 0; count < MAX_DIGEST_INSTRUCTIONS; count++) {
        struct instruction it = instruction_at(code, pc);
        if (it.flow >= FLOW_RETURNS || code_starts_with(code, pc, LEAVE))
            return exit->kept_sp_at && it.flow < FLOW_RETURNS;
        if (exit->kept_sp_at)
            exit->top += (int32_t)change_of_sp(&it.fields) % MAX_PUSHED;
        else if (code_starts_with(code, pc, LOAD_SP_FROM_FRAME))
            exit->kept_sp_at = (uint16_t)it.fields.displacement;
        pc = it.next;
    }
    return false;
}

bool exit_of_stub(const struct memory *code, uint64_t pc, struct frame_exit *exit)
{
    const struct machine *machine = machine_of_elf(EM_X86_64);
    struct rule rule =
        machine->scan(&(struct scan_request){.machine = machine, .code = *code, .pc = pc});
    *exit = (struct frame_exit){
        .base = rule.cfa_register, .top = rule.cfa_offset, .fp_slot = (uint8_t)-rule.saved_slot[0]};
    return rule.kind == RULE_SCANNED || exit_by_kept_sp(code, pc, exit) ||
           exit_straight_ahead(code, pc, exit);
}
