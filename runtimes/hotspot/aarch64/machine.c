/* The frames and registers of cpu/aarch64/frame_aarch64.hpp. All instructions have one size, and
 * few move SP, so what the code is yet to do with SP shows where in its frame it stands. */
#include "runtimes/hotspot/sites.h"

/* DWARF's numbers, which are those in instructions too. */
enum {
    METHOD = 12,
    OLD_SENDER_SP = 13, /* up to JDK 19 */
    SENDER_SP = 19,
    BYTECODE = 22,
    FP = 29,
    LR = 30,
    SP = 31,
};

enum {
    INSTRUCTION = 4,
    RECORD = 16, /* the saved FP and LR */
    MAX_METHOD_INSTRUCTIONS = 24,
    MAX_STUB_INSTRUCTIONS = 1024,
    MAX_PUSHED = 8192,
};

#define RETURN 0xd65f03c0U
#define PUSH_RECORD 0xa9bf7bfdU /* stp x29, x30, [sp, #-16]! */
#define POP_RECORD 0xa8c17bfdU  /* ldp x29, x30, [sp], #16 */
#define COPY_SP_TO_FP 0x910003fdU
#define COPY_FP_TO_SP 0x910003bfU

static const struct frame_exit by_lr = {
    .base = SP, .has_return_register = true, .return_register = LR};
static const struct frame_exit by_fp = {.base = FP, .top = RECORD, .fp_slot = 2};

static uint32_t word_at(const struct memory *code, uint64_t pc)
{
    return (uint32_t)memory_value(code, pc, INSTRUCTION);
}

static int64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    return (int32_t)(word << (32 - low - width)) >> (32 - width);
}

static bool stores_record(uint32_t word) /* stp x29, x30, [sp, #n] */
{
    return (word & 0xffc07fff) == 0xa9007bfd;
}

static bool loads_record(uint32_t word) /* ldp x29, x30, [sp, #n] */
{
    return (word & 0xffc07fff) == 0xa9407bfd;
}

/* By add, sub, or a load or store of integers or vectors that writes its address back. */
static int64_t change_of_sp(uint32_t word)
{
    if ((word & 0xbf8003ff) == 0x910003ff)
        return (int64_t)((word >> 10 & 0xfff) << (word >> 22 & 1) * 12) * (word >> 30 & 1 ? -1 : 1);
    if ((word & 0x3a8003e0) == 0x288003e0)
        return signed_field(word, 15, 7) * (4 << (word >> 26 & 1 ? word >> 30 : word >> 31));
    return (word & 0x3b2007e0) == 0x380007e0 ? signed_field(word, 12, 9) : 0;
}

static struct instruction_flow flow_at(const struct memory *code, uint64_t pc)
{
    uint32_t word = word_at(code, pc);
    /* The reason is a negative number in the first argument's register: movn w1. */
    struct instruction_flow it = {.next = word ? pc + INSTRUCTION : 0,
                                  .sets_trap_reason = (word & 0xffe0001f) == 0x12800001};
    int64_t distance = 0;
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        it.flow = word >> 31 ? FLOW_CALLS : FLOW_JUMPS;
        distance = signed_field(word, 0, 26);
    } else if (word >> 24 == 0x54 || (word & 0x7c000000) == 0x34000000) { /* b.cond, cbz, tbz */
        it.flow = FLOW_BRANCHES;
        distance = signed_field(word, 5, word >> 25 & 1 ? 14 : 19);
    } else if (word >> 16 == 0xd63f) { /* blr */
        it.flow = FLOW_CALLS;
    } else if (word == RETURN) {
        it.flow = FLOW_RETURNS;
    } else if (!word || word >> 16 == 0xd61f || word >> 24 == 0xd4) { /* br, and traps */
        it.flow = FLOW_ENDS;
    }
    it.target = pc + (uint64_t)distance * INSTRUCTION;
    return it;
}

static bool follows_call(const struct memory *code, uint64_t pc)
{
    return flow_at(code, pc - INSTRUCTION).flow == FLOW_CALLS;
}

static struct frame_exit exit_of_frame(uint32_t size)
{
    return (struct frame_exit){.base = SP, .top = (int32_t)size, .fp_slot = 2};
}

static struct frame_exit by_lr_with_top(int64_t top)
{
    struct frame_exit exit = by_lr;
    exit.top = (int32_t)top;
    return exit;
}

/* A small frame is built by `sub sp; stp` and removed by `ldp; add sp`, and a large one the other
 * way round. See build_frame and remove_frame in cpu/aarch64/macroAssembler_aarch64.cpp. */
static struct frame_exit exit_of_method(const struct memory *code, uint64_t pc, uint32_t frame_size)
{
    if (word_at(code, pc - INSTRUCTION) == PUSH_RECORD || word_at(code, pc) == POP_RECORD ||
        (word_at(code, pc - INSTRUCTION) == COPY_SP_TO_FP &&
         word_at(code, pc - 2 * (uint64_t)INSTRUCTION) == PUSH_RECORD))
        return exit_of_frame(RECORD);
    int64_t popped = 0;
    int64_t most = 0; /* around some helpers, code pushes beyond its frame */
    for (int count = 0; count < MAX_METHOD_INSTRUCTIONS; count++, pc += INSTRUCTION) {
        uint32_t word = word_at(code, pc);
        if (word == RETURN)
            return by_lr_with_top(popped);
        if (word == PUSH_RECORD && !most)
            return by_lr;
        if (stores_record(word) && signed_field(word, 15, 7) * 8 == frame_size - RECORD)
            return by_lr_with_top(frame_size + popped);
        if (loads_record(word) || word_at(code, pc + INSTRUCTION) == POP_RECORD ||
            word == COPY_FP_TO_SP)
            break;
        popped += change_of_sp(word);
        most = MAX(most, popped);
    }
    return exit_of_frame(frame_size + (uint32_t)MIN(most, MAX_PUSHED));
}

/* The return address stays in LR. An adapter into the interpreter notes its caller's SP before it
 * moves it: see gen_c2i_adapter in cpu/aarch64/sharedRuntime_aarch64.cpp. */
static struct frame_exit exit_of_adapter(const struct memory *code, uint64_t pc)
{
    for (int count = 0; count < MAX_STUB_INSTRUCTIONS && flow_at(code, pc).flow < FLOW_RETURNS;
         count++, pc += INSTRUCTION) {
        uint32_t from_sp = word_at(code, pc) - (COPY_SP_TO_FP - FP);
        if (from_sp == SENDER_SP || from_sp == OLD_SENDER_SP)
            return by_lr;
    }
    return with_sp_in(SENDER_SP, by_lr);
}

static bool exit_of_stub(const struct memory *code, uint64_t pc, struct frame_exit *exit)
{
    int64_t popped = 0;
    for (int count = 0; count < MAX_STUB_INSTRUCTIONS && llabs(popped) < MAX_PUSHED; count++) {
        uint32_t word = word_at(code, pc);
        struct instruction_flow it = flow_at(code, pc);
        if (word == RETURN || word == PUSH_RECORD)
            *exit = by_lr_with_top(popped);
        else if (word == COPY_SP_TO_FP || word == POP_RECORD)
            *exit = exit_of_frame((uint32_t)(popped + RECORD));
        else if (word == COPY_FP_TO_SP)
            *exit = by_fp;
        else if (it.flow == FLOW_ENDS)
            break;
        else {
            popped += change_of_sp(word);
            pc = it.flow == FLOW_JUMPS && it.target > pc ? it.target : it.next;
            continue;
        }
        return exit->top >= 0;
    }
    return false;
}

/* Only a compiled caller needs its exact SP. */
static void add_exit_with_sender_sp(struct exit_list *exits, struct frame_exit exit)
{
    exit_list_add(exits, exit);
    if (!exit.has_sp_register)
        return;
    if (exit.sp_register == SENDER_SP)
        exit_list_add(exits, with_sp_in(OLD_SENDER_SP, exit));
    exit.has_sp_register = false;
    exit_list_add(exits, exit);
}

static void list_exits_of_stub(const struct jvm_site *site, struct exit_list *exits)
{
    if (site->blob->kind == BLOB_ADAPTERS) {
        add_exit_with_sender_sp(exits, site->exit);
        return;
    }
    if (site->blob->frame_size && site->is_return_address)
        exit_list_add(exits, exit_of_frame(site->blob->frame_size));
    if (site->has_exit)
        exit_list_add(exits, site->exit);
    if (site->blob->kind != BLOB_DISPATCH)
        exit_list_add(exits, by_fp);
    exit_list_add(exits, by_lr);
}

static void list_exits_of_span(const struct frameless_span *span, struct exit_list *exits)
{
    add_exit_with_sender_sp(exits, span->exit);
}

static bool stores_sender_sp(uint32_t word)
{
    return (word & 0xffc003ff) == 0xa90003ff; /* stp xzr, REGISTER, [sp, OFFSET] */
}

/* generate_fixed_frame, in cpu/aarch64/templateInterpreterGenerator_aarch64.cpp, stores the record,
 * points FP at it, and stores the caller's SP, from JDK 21 a few instructions later. The entries of
 * intrinsics build no frame. */
static void find_entry_spans(const struct memory *code, uint64_t start, uint64_t end,
                             frameless_spans *spans)
{
    uint64_t pc = start;
    end = MIN(end, code->address + code->size);
    while (pc >= code->address && pc < end && !stores_record(word_at(code, pc)))
        pc += INSTRUCTION;
    uint64_t has_fp = MIN(pc + 2 * (uint64_t)INSTRUCTION, end);
    uint64_t store = has_fp;
    while (store < has_fp + 8 * (uint64_t)INSTRUCTION && !stores_sender_sp(word_at(code, store)))
        store += INSTRUCTION;
    bool has_store = stores_sender_sp(word_at(code, store));
    uint8_t sender = has_store ? word_at(code, store) >> 10 & 31 : SENDER_SP;
    uint64_t is_built = (has_store ? store : has_fp) + INSTRUCTION;
    frameless_spans_add(spans,
                        (struct frameless_span){start, has_fp, with_sp_in(sender, by_lr), true});
    frameless_spans_add(spans, (struct frameless_span){has_fp, MIN(is_built, end),
                                                       with_sp_in(sender, by_fp), true});
}

/* A return is `mov sp, fp; ldp`, then SP from a register, then `ret`: see remove_activation in
 * cpu/aarch64/interp_masm_aarch64.cpp. */
static void find_return_spans(const struct memory *code, uint64_t start, uint64_t end,
                              frameless_spans *spans)
{
    for (uint64_t pc = start; pc < MIN(end, code->address + code->size); pc += INSTRUCTION) {
        if (word_at(code, pc) != POP_RECORD)
            continue;
        uint64_t after = pc + INSTRUCTION;
        uint64_t sets_sp = 0;
        uint64_t last = after;
        for (; last < after + 6 * (uint64_t)INSTRUCTION && flow_at(code, last).flow == FLOW_GOES_ON;
             last += INSTRUCTION)
            if ((word_at(code, last) & 0xfc00001f) == 0x9000001f) /* and sp, or mov sp */
                sets_sp = last;
        if (!sets_sp)
            continue;
        uint8_t sender = word_at(code, sets_sp) >> 5 & 31;
        /* From JDK 25 the value comes to that register only now. */
        uint32_t before = word_at(code, sets_sp - INSTRUCTION);
        if ((before & 0xffe0ffff) == (0xaa0003e0 | sender)) /* mov */
            sender = before >> 16 & 31;
        sets_sp += INSTRUCTION;
        frameless_spans_add(spans,
                            (struct frameless_span){pc, after, with_sp_in(sender, by_fp), false});
        frameless_spans_add(
            spans, (struct frameless_span){after, sets_sp, with_sp_in(sender, by_lr), false});
        frameless_spans_add(spans,
                            (struct frameless_span){sets_sp, last + INSTRUCTION, by_lr, false});
    }
}

const struct jvm_machine jvm_aarch64 = {
    .elf_machine = EM_AARCH64,
    .sp = SP,
    .fp = FP,
    .method_register = METHOD,
    .bytecode_register = BYTECODE,
    .call_alignment = 16,
    .sender_sp_slot = 1,
    .method_slot = 3,
    .bytecode_slot = 9,
    .bytecode_slot_of_jdk_8 = 7,
    .leaf_exit = {.base = SP, .has_return_register = true, .return_register = LR},
    .call_stub_exit = {.base = FP, .top = RECORD, .fp_slot = 2},
    .interpreted_exit = {.base = FP, .top = RECORD, .fp_slot = 2, .has_sender_slot = true},
    .entering_exit = {.base = FP, .top = RECORD, .fp_slot = 2},
    .flow_at = flow_at,
    .follows_call = follows_call,
    .exit_of_frame = exit_of_frame,
    .exit_of_method = exit_of_method,
    .exit_of_adapter = exit_of_adapter,
    .exit_of_stub = exit_of_stub,
    .list_exits_of_stub = list_exits_of_stub,
    .list_exits_of_span = list_exits_of_span,
    .find_entry_spans = find_entry_spans,
    .find_return_spans = find_return_spans,
};
