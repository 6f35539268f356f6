/* The frames and registers of cpu/x86/frame_x86.hpp and cpu/x86/interp_masm_x86.hpp. */
#include "runtimes/hotspot/sites.h"
#include "runtimes/hotspot/x86/exits.h"
#include "runtimes/hotspot/x86/instructions.h"

#define MOV_TO_ESI 0xbe

static struct instruction_flow flow_at(const struct memory *code, uint64_t pc)
{
    struct instruction it = instruction_at(code, pc);
    /* The reason is a negative number in the first argument's register. */
    bool sets_trap_reason = it.fields.opcode == MOV_TO_ESI && it.fields.immediate < 0;
    return (struct instruction_flow){it.flow, it.next, it.target, sets_trap_reason};
}

static bool follows_call(const struct memory *code, uint64_t pc)
{
    uint64_t target;
    return machine_of_elf(EM_X86_64)->call_before(code, pc, &target) != NOT_A_CALL;
}

/* R13 may have been lost or reused, but only a compiled caller needs its exact SP. */
static void add_exit_with_r13(struct exit_list *exits, struct frame_exit exit)
{
    exit_list_add(exits, exit);
    if (exit.has_sp_register) {
        exit.has_sp_register = false;
        exit_list_add(exits, exit);
    }
}

static void list_exits_of_stub(const struct jvm_site *site, struct exit_list *exits)
{
    if (site->blob->kind == BLOB_ADAPTERS) {
        add_exit_with_r13(exits, site->exit);
        return;
    }
    uint32_t size = site->blob->frame_size;
    if (size && site->is_return_address)
        exit_list_add(exits, exit_of_frame(size));
    if (site->has_exit)
        exit_list_add(exits, site->exit);
    exit_list_add(exits, exit_without_frame(0));
    if (site->blob->kind == BLOB_DISPATCH)
        return;
    if (size && !site->is_return_address)
        exit_list_add(exits, exit_of_frame(size));
    exit_list_add(exits, exit_without_frame(1));
    exit_list_add(exits, exit_by_rbp());
}

static void list_exits_of_span(const struct frameless_span *span, struct exit_list *exits)
{
    add_exit_with_r13(exits, span->exit);
    if (span->is_entry) { /* intrinsics call helpers, and return through RAX */
        add_exit_with_r13(exits, with_sp_in(R13, exit_without_frame(1)));
        add_exit_with_r13(exits, with_sp_in(R13, exit_by_register(RAX)));
    }
}

const struct jvm_machine jvm_x86_64 = {
    .elf_machine = EM_X86_64,
    .sp = RSP,
    .fp = RBP,
    .method_register = RBX,
    .bytecode_register = R13,
    .call_alignment = 16,
    .sender_sp_slot = 1,
    .method_slot = 3,
    .bytecode_slot = 8,
    .bytecode_slot_of_jdk_8 = 7, /* it has no slot for the class's mirror */
    .leaf_exit = {.base = RSP, .top = WORD_SIZE},
    .call_stub_exit = {.base = RBP, .top = 2 * WORD_SIZE, .fp_slot = 2},
    .interpreted_exit = {.base = RBP, .top = 2 * WORD_SIZE, .fp_slot = 2, .has_sender_slot = true},
    .entering_exit = {.base = RBP,
                      .top = 2 * WORD_SIZE,
                      .fp_slot = 2,
                      .has_sp_register = true,
                      .sp_register = R13},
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
