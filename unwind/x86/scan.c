/* Whatever path a function takes from here to its `ret`, it must undo its whole frame on the way.
 * So we need no function start: adding up that path's effect on SP gives the frame's size, and its
 * pops say where the registers were saved. */
#include "unwind/x86/scan.h"

#include "unwind/x86/decode.h"

enum {
    MAX_INSTRUCTIONS = 2000,
    MAX_WAITING_PATHS = 48,
    MAX_BRANCH_TARGETS = 256,
    MAX_FRAME_SIZE = 1 << 28,
    CALL_ALIGNMENT = 16,
};

/* A stack address, as an offset from SP or BP as they were when the scan began. */
struct stack_place {
    enum {
        UNKNOWN,
        FROM_SP,
        FROM_BP
    } base;
    int64_t offset;
};

struct x86_path {
    uint64_t pc;
    struct stack_place sp, bp;
    struct stack_place restored_from[MAX_TRACKED];
    struct stack_place sp_at_call;
};

struct scan {
    const struct scan_request *request;
    int64_t word;
    struct x86_path waiting[MAX_WAITING_PATHS];
    size_t waiting_count;
    uint64_t targets[MAX_BRANCH_TARGETS];
    size_t target_count;
    bool gave_up_on_a_path;
};

enum step_outcome {
    GOES_ON,
    RETURNS,
    DEAD_END,
    UNCLEAR
};

#define CODE_IS(code, address, literal) code_is(code, address, literal, sizeof(literal) - 1)

static bool code_is(const struct memory *code, uint64_t address, const char *bytes, size_t size)
{
    struct cursor cursor = cursor_at(code, address);
    const void *found = cursor_take(&cursor, size);
    return found && memcmp(found, bytes, size) == 0;
}

static struct stack_place place_in(const struct x86_path *path, unsigned reg, int64_t displacement)
{
    struct stack_place place = reg == X86_SP   ? path->sp
                               : reg == X86_BP ? path->bp
                                               : (struct stack_place){0};
    place.offset += displacement;
    return place;
}

static void set_register(struct x86_path *path, unsigned reg, struct stack_place value)
{
    if (reg == X86_SP)
        path->sp = value;
    if (reg == X86_BP)
        path->bp = value;
}

static void load_register(const struct scan *scan, struct x86_path *path, unsigned reg,
                          struct stack_place from)
{
    /* In the order of the machine's tracked registers. */
    static const uint8_t tracked_64[MAX_TRACKED] = {5, 3, 12, 13, 14, 15};
    static const uint8_t tracked_32[MAX_TRACKED] = {5, 3, 6, 7};
    for (size_t i = 0; i < scan->request->machine->tracked_count; i++)
        if ((scan->word == 8 ? tracked_64 : tracked_32)[i] == reg)
            path->restored_from[i] = from;
    set_register(path, reg, (struct stack_place){0});
}

static void pop(const struct scan *scan, struct x86_path *path, unsigned reg)
{
    load_register(scan, path, reg, path->sp);
    path->sp.offset += scan->word;
}

static void apply_move(const struct scan *scan, struct x86_path *path,
                       const struct x86_instruction *it)
{
    struct stack_place unknown = {0};
    struct stack_place operand =
        it->is_word_sized ? place_in(path, it->base, it->displacement) : unknown;
    if (it->opcode == 0x89 && !it->has_memory)
        set_register(path, it->base, it->is_word_sized ? place_in(path, it->reg, 0) : unknown);
    else if (it->opcode == 0x8b && it->has_memory)
        load_register(scan, path, it->reg, operand);
    else if (it->opcode != 0x89)
        set_register(path, it->reg, operand);
}

static void apply_arithmetic(struct x86_path *path, const struct x86_instruction *it)
{
    enum {
        ADD = 0,
        SUB = 5,
        CMP = 7
    };
    bool has_immediate = it->opcode >= 0x80;
    unsigned operation = has_immediate ? it->reg & 7 : it->opcode >> 3;
    bool writes_reg = !has_immediate && it->opcode & 2;
    if (operation == CMP || (it->has_memory && !writes_reg))
        return;
    unsigned target = writes_reg ? it->reg : it->base;
    struct stack_place result = {0};
    if (has_immediate && (operation == ADD || operation == SUB))
        result = place_in(path, target, operation == ADD ? it->immediate : -it->immediate);
    set_register(path, target, result);
}

static void apply_stack_effect(const struct scan *scan, struct x86_path *path,
                               const struct x86_instruction *it)
{
    unsigned op = it->opcode;
    if ((op & ~7U) == 0x50 || op == 0x68 || op == 0x6a || op == 0x9c ||
        (op == 0xff && (it->reg & 7) == 6)) {
        path->sp.offset -= scan->word;
    } else if ((op & ~7U) == 0x58) {
        pop(scan, path, it->opcode_register);
    } else if (op == 0x8f || op == 0x9d) {
        path->sp.offset += scan->word;
    } else if (op == 0xc9) { /* leave */
        path->sp = path->bp;
        pop(scan, path, X86_BP);
    } else if (op == 0x89 || op == 0x8b || op == 0x8d) {
        apply_move(scan, path, it);
    } else if (op == 0x81 || op == 0x83 || (op < 0x40 && (op & 5) == 1)) {
        apply_arithmetic(path, it);
    } else if (op == 0xc8 || op == 0x94 || (op == 0x87 && it->reg == X86_SP)) { /* enter, xchg */
        path->sp = (struct stack_place){0};
    }
}

static void branch(struct scan *scan, struct x86_path path, int64_t distance)
{
    path.pc += (uint64_t)distance;
    for (size_t i = 0; i < scan->target_count; i++)
        if (scan->targets[i] == path.pc)
            return;
    if (scan->target_count == MAX_BRANCH_TARGETS || scan->waiting_count == MAX_WAITING_PATHS) {
        scan->gave_up_on_a_path = true;
        return;
    }
    scan->targets[scan->target_count++] = path.pc;
    scan->waiting[scan->waiting_count++] = path;
}

/* A path that runs on past a call that never returns ends up in the next function. Its `ret` then
 * finds SP where it was at the call, which the ABI's alignment rules out for a real return. */
static enum step_outcome check_return(const struct scan *scan, const struct x86_path *path)
{
    if (path->sp.base == UNKNOWN || path->sp.offset > MAX_FRAME_SIZE)
        return UNCLEAR;
    int64_t frame_at_call = path->sp.offset + scan->word - path->sp_at_call.offset;
    if (path->sp_at_call.base == path->sp.base &&
        (frame_at_call <= 0 || frame_at_call % CALL_ALIGNMENT != 0))
        return DEAD_END;
    return path->sp.offset < 0 ? UNCLEAR : RETURNS;
}

static enum step_outcome step(struct scan *scan, struct x86_path *path)
{
    struct cursor code = cursor_at(&scan->request->code, path->pc);
    size_t left = code.left;
    struct x86_instruction it;
    if (!x86_decode(&code, scan->word == 8, &it))
        return UNCLEAR;
    path->pc += left - code.left;
    unsigned op = it.opcode;
    unsigned group = op == 0xff ? it.reg & 7 : 0;
    if (op == 0xc3 || op == 0xc2)
        return check_return(scan, path);
    if (op == 0xf4 || op == 0xcc || op == X86_ESCAPED + 0x0b) /* hlt, int3, ud2 */
        return DEAD_END;
    if (group == 4) { /* through the GOT it is a tail call; otherwise perhaps a switch */
        bool uses_got = it.base == X86_IP_BASE || (scan->word == 4 && it.base == 3);
        return it.has_memory && uses_got ? check_return(scan, path) : UNCLEAR;
    }
    if (op == 0xe8 || group == 2) {
        if (path->sp_at_call.base == UNKNOWN)
            path->sp_at_call = path->sp;
        return scan->request->has_foreign_calls ? UNCLEAR : GOES_ON;
    }
    bool always_jumps = op == 0xe9 || op == 0xeb;
    if (always_jumps || (op & ~15U) == 0x70 || (op & ~15U) == X86_ESCAPED + 0x80 ||
        (op & ~3U) == 0xe0)
        branch(scan, *path, it.immediate);
    apply_stack_effect(scan, path, &it);
    return always_jumps ? DEAD_END : GOES_ON;
}

static struct rule rule_of(const struct scan *scan, const struct x86_path *path)
{
    const struct machine *machine = scan->request->machine;
    struct rule rule = {
        .kind = RULE_SCANNED,
        .cfa_register = path->sp.base == FROM_SP ? machine->sp : machine->tracked[0],
        .cfa_offset = (int32_t)(path->sp.offset + scan->word),
        .return_slot = -1,
    };
    for (size_t i = 0; i < machine->tracked_count; i++) {
        struct stack_place from = path->restored_from[i];
        int64_t slot = (from.offset - rule.cfa_offset) / scan->word;
        /* What lies below the first SP is yet to be pushed, so the register still holds it. */
        bool is_saved = from.base == path->sp.base && (from.base == FROM_BP || from.offset >= 0);
        if (is_saved && slot < 0 && slot >= INT16_MIN)
            rule.saved_slot[i] = (int16_t)slot;
    }
    return rule;
}

static struct rule follow_paths(const struct scan_request *request)
{
    struct scan scan = {.request = request, .word = request->machine->word_size};
    struct x86_path path = {.pc = request->pc, .sp = {FROM_SP, 0}, .bp = {FROM_BP, 0}};
    if (request->is_return_address)
        path.sp_at_call = path.sp;
    for (int count = 0; count < MAX_INSTRUCTIONS; count++) {
        enum step_outcome outcome = step(&scan, &path);
        if (outcome == RETURNS)
            return rule_of(&scan, &path);
        if (outcome == GOES_ON)
            continue;
        scan.gave_up_on_a_path |= outcome == UNCLEAR;
        if (scan.waiting_count == 0)
            return (struct rule){.kind = scan.gave_up_on_a_path ? RULE_NONE : RULE_NEVER_RETURNS};
        path = scan.waiting[--scan.waiting_count];
    }
    return (struct rule){.kind = RULE_NONE};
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

static bool is_signal_trampoline(const struct memory *code, uint64_t pc)
{
    /* mov $SYS_rt_sigreturn, %rax or %eax; syscall */
    return CODE_IS(code, pc, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") ||
           CODE_IS(code, pc, "\xb8\x0f\0\0\0\x0f\x05");
}

struct rule x86_scan(const struct scan_request *request)
{
    if (request->machine->word_size == 8) {
        if (is_signal_trampoline(&request->code, request->pc))
            return (struct rule){.kind = RULE_SIGNAL_CONTEXT};
        /* musl starts a thread with: xor %ebp, %ebp; pop %rdi; call *%r9 */
        if (CODE_IS(&request->code, request->pc - 6, "\x31\xed\x5f\x41\xff\xd1"))
            return (struct rule){.kind = RULE_ROOT};
    }
    if (request->is_return_address && request->has_foreign_calls)
        return (struct rule){.kind = RULE_NONE};
    struct rule rule = follow_paths(request);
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
    if (cursor_u8(&direct) == 0xe8) {
        *target = pc + (uint64_t)(int32_t)cursor_u32(&direct);
        if (*target - code->address < code->size)
            return DIRECT_CALL;
    }
    for (size_t length = 2; length <= LONGEST_INDIRECT; length++) {
        struct cursor indirect = cursor_at(code, pc - length);
        struct x86_instruction it;
        indirect.left = MIN(indirect.left, length);
        if (x86_decode(&indirect, true, &it) && indirect.left == 0 && it.opcode == 0xff &&
            (it.reg & 7) == 2)
            return INDIRECT_CALL;
    }
    /* The kernel makes this return address, with no call. */
    return is_signal_trampoline(code, pc) ? INDIRECT_CALL : NOT_A_CALL;
}
