/* Whatever path a function takes from here to its `ret`, it must undo its whole frame on the way.
 * So we need no function start: adding up that path's effect on SP gives the frame's size, and its
 * pops say where the registers were saved. */
#include "unwind/x86/scan.h"

#include "unwind/x86/flow.h"

enum {
    SHORT_SCAN = 2000,
    FEW_INSTRUCTIONS = 6,
    CALL_ALIGNMENT = 16,
};

#define CODE_IS(code, address, literal) code_is(code, address, literal, sizeof(literal) - 1)

static bool code_is(const struct memory *code, uint64_t address, const char *bytes, size_t size)
{
    struct cursor cursor = cursor_at(code, address);
    const void *found = cursor_take(&cursor, size);
    return found && memcmp(found, bytes, size) == 0;
}

static bool is_usable_return(const struct x86_flow *flow)
{
    const struct x86_value sp = flow->path.value[X86_SP];
    if (x86_counts_from(sp, X86_SP) || x86_counts_from(sp, X86_BP))
        return sp.offset >= 0;
    return sp.base < X86_REGISTERS && flow->goal;
}

/* A path that runs on past a call that never returns ends up in the next function. Its `ret` then
 * finds SP where it was at the call, which the ABI's alignment rules out for a real return. */
static bool keeps_alignment(const struct x86_flow *flow)
{
    const struct x86_value sp = flow->path.value[X86_SP];
    const struct x86_value at_call = flow->path.sp_at_call;
    int frame_at_call = sp.offset + flow->request->machine->word_size - at_call.offset;
    return !x86_have_one_base(at_call, sp) ||
           (frame_at_call > 0 && frame_at_call % CALL_ALIGNMENT == 0);
}

static struct frame_layout layout_of(const struct machine *machine, const struct x86_path *path)
{
    const struct x86_value sp = path->value[X86_SP];
    const int32_t cfa = sp.offset + machine->word_size;
    struct frame_layout layout = {{.kind = RULE_SCANNED,
                                   .cfa_register = x86_dwarf_number(machine, sp.base),
                                   .cfa_offset = sp.is_loaded ? sp.slot : cfa,
                                   .return_slot = -1},
                                  sp.is_loaded,
                                  sp.is_loaded ? cfa : 0};
    for (size_t i = 0; i < machine->tracked_count; i++) {
        struct x86_value from = path->restored_from[i];
        int slot = (from.offset - cfa) / machine->word_size;
        /* What lies below the first SP is yet to be pushed, so the register still holds it. */
        bool is_saved =
            x86_have_one_base(from, sp) && !(x86_counts_from(from, X86_SP) && from.offset < 0);
        if (is_saved && slot < 0 && slot >= INT16_MIN)
            layout.rule.saved_slot[i] = (int16_t)slot;
    }
    return layout;
}

static struct frame_layout follow_paths(const struct scan_request *request, bool is_long)
{
    struct x86_flow flow;
    x86_flow_begin(&flow, request, request->pc, is_long ? UINT64_MAX : 0);
    if (request->is_return_address)
        flow.path.sp_at_call = flow.path.value[X86_SP];
    struct frame_layout otherwise = {{.kind = RULE_NEVER_RETURNS}};
    bool is_unclear = false;
    const int limit = is_long ? X86_LONG_SCAN : SHORT_SCAN;
    int count = 0;
    for (bool has_path = true; has_path && count < limit; count++) {
        enum x86_outcome outcome = x86_flow_step(&flow);
        if (outcome == X86_GOES_ON || outcome == X86_CALLS)
            continue;
        bool returns = outcome == X86_RETURNS || outcome == X86_JUMPS_BY_SLOT;
        if (returns && keeps_alignment(&flow) && is_usable_return(&flow))
            return layout_of(request->machine, &flow.path);
        /* Assembly calls its own helpers without regard to the ABI. */
        if (returns && is_long && is_usable_return(&flow) && otherwise.rule.kind != RULE_SCANNED)
            otherwise = layout_of(request->machine, &flow.path);
        is_unclear |=
            (returns ? keeps_alignment(&flow) : outcome != X86_DEAD_END) || flow.has_dropped_a_path;
        has_path = x86_flow_next_path(&flow);
        otherwise.ends_at_once =
            !has_path && !is_unclear && !flow.target_count && count < FEW_INSTRUCTIONS && !returns;
    }
    if (otherwise.rule.kind != RULE_SCANNED && (is_unclear || count == limit))
        otherwise.rule.kind = RULE_NONE;
    return otherwise;
}

struct frame_layout x86_read_epilogue(const struct scan_request *request)
{
    if (request->is_return_address && request->pc == request->function_end)
        return (struct frame_layout){{.kind = RULE_NEVER_RETURNS}, .ends_at_once = true};
    return follow_paths(request, true);
}

/* A function that is one `jmp *%reg`, with padding on both sides. Others may be a switch. */
static bool is_thunk(const struct memory *code, uint64_t pc)
{
    struct cursor bytes = cursor_at(code, pc - 1);
    uint8_t before = cursor_u8(&bytes);
    return pc % 16 == 0 && (before == 0 || before == 0x90 || before == 0xc3) &&
           (cursor_u16(&bytes) & 0xf8ff) == 0xe0ff && cursor_u8(&bytes) == 0x66;
}

/* Where the code has no way out, the first two instructions of a frame can still be told. */
static struct rule scan_prologue(const struct scan_request *request, struct rule otherwise)
{
    static const char push_and_move[] = "\x55\x48\x89\xe5";
    for (int pushed = 0; pushed <= 1; pushed++)
        if (CODE_IS(&request->code, request->pc - (uint64_t)pushed, push_and_move) ||
            is_thunk(&request->code, request->pc))
            return (struct rule){.kind = RULE_SCANNED,
                                 .cfa_register = request->machine->sp,
                                 .cfa_offset = request->machine->word_size * (1 + pushed),
                                 .return_slot = -1};
    return otherwise;
}

/* mov $SYS_rt_sigreturn, %rax or %eax; syscall */
#define LONG_TRAMPOLINE "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"
#define SHORT_TRAMPOLINE "\xb8\x0f\0\0\0\x0f\x05"

static bool is_signal_trampoline(const struct memory *code, uint64_t pc)
{
    return CODE_IS(code, pc, LONG_TRAMPOLINE) || CODE_IS(code, pc, SHORT_TRAMPOLINE);
}

/* In the system call, the pc is past the trampoline's end and its CFI. */
static bool is_in_sigreturn(const struct scan_request *request)
{
    const struct memory *code = &request->code;
    return !request->is_return_address &&
           (CODE_IS(code, request->pc - (sizeof LONG_TRAMPOLINE - 1), LONG_TRAMPOLINE) ||
            CODE_IS(code, request->pc - (sizeof SHORT_TRAMPOLINE - 1), SHORT_TRAMPOLINE));
}

struct rule x86_scan(const struct scan_request *request)
{
    if (request->machine->word_size == 8) {
        if (is_signal_trampoline(&request->code, request->pc) || is_in_sigreturn(request))
            return (struct rule){.kind = RULE_SIGNAL_CONTEXT};
        /* musl starts a thread with: xor %ebp, %ebp; pop %rdi; call *%r9 */
        if (CODE_IS(&request->code, request->pc - 6, "\x31\xed\x5f\x41\xff\xd1"))
            return (struct rule){.kind = RULE_ROOT};
    }
    if (request->is_return_address && request->has_foreign_calls)
        return (struct rule){.kind = RULE_NONE};
    struct rule rule = follow_paths(request, false).rule;
    return rule.kind == RULE_SCANNED || request->is_return_address ? rule
                                                                   : scan_prologue(request, rule);
}

enum call_kind x86_call_before(const struct memory *code, uint64_t pc, uint64_t *target)
{
    enum {
        DIRECT_LENGTH = 5,
        LONGEST_INDIRECT = 7
    };
    struct cursor direct = cursor_at(code, pc - DIRECT_LENGTH);
    bool looks_direct = cursor_u8(&direct) == 0xe8;
    *target = pc + (uint64_t)(int32_t)cursor_u32(&direct);
    if (looks_direct && *target - code->address < code->size)
        return DIRECT_CALL;
    for (size_t length = 2; length <= LONGEST_INDIRECT; length++) {
        struct cursor indirect = cursor_at(code, pc - length);
        struct x86_instruction it;
        indirect.left = MIN(indirect.left, length);
        if (!x86_decode(&indirect, true, &it) || indirect.left || it.opcode != 0xff ||
            (it.reg & 7) != 2)
            continue;
        *target = pc + (uint64_t)it.displacement;
        return it.base == X86_IP_BASE ? CALL_BY_SLOT : INDIRECT_CALL;
    }
    /* The kernel makes this return address, with no call. */
    return is_signal_trampoline(code, pc) ? INDIRECT_CALL : looks_direct ? FAR_CALL : NOT_A_CALL;
}
