#include "runtimes/hotspot/scopes.h"

enum {
    MAX_INSTRUCTIONS_AHEAD = 1024,
    MAX_LOOPS = 8,
    MAX_TRAPS_TRIED = 32,
    MAX_TRAP_INSTRUCTIONS = 24,
};

struct pc_desc {
    uint64_t pc;
    uint32_t scope;
};

static struct pc_desc pc_desc_number(const struct compiled_code *code, uint64_t number)
{
    const struct jvm_layout *layout = code->layout;
    uint64_t address = code->blob->pc_descs + number * layout->pc_desc.type_size;
    int32_t offset = (int32_t)memory_value(&code->bytes, address + layout->pc_desc.pc, 4);
    return (struct pc_desc){
        code->blob->code + (uint64_t)offset,
        (uint32_t)memory_value(&code->bytes, address + layout->pc_desc.scope, 4)};
}

/* The first at or after pc. PcDescs ascend, between two that have no scope. */
static struct pc_desc pc_desc_from(const struct compiled_code *code, uint64_t pc)
{
    uint64_t count =
        (code->blob->pc_descs_end - code->blob->pc_descs) / code->layout->pc_desc.type_size;
    uint64_t low = 0;
    for (uint64_t high = count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (pc_desc_number(code, middle).pc < pc)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? pc_desc_number(code, low) : (struct pc_desc){UINT64_MAX, 0};
}

uint32_t scopes_at(const struct compiled_code *code, uint64_t pc)
{
    struct pc_desc desc = pc_desc_from(code, pc);
    return desc.pc == pc ? desc.scope : 0;
}

/* C2 guards its assumptions with branches to uncommon traps: calls that are given a reason.
 * The trap's scope is that of the branch, and long stretches of code have no other. */
static uint32_t scopes_of_trap(const struct compiled_code *code, uint64_t pc)
{
    bool has_reason = false;
    for (int count = 0; count < MAX_TRAP_INSTRUCTIONS; count++) {
        struct instruction_flow it = code->layout->machine->flow_at(&code->bytes, pc);
        if (it.flow != FLOW_GOES_ON)
            return it.flow == FLOW_CALLS && has_reason ? scopes_at(code, it.next) : 0;
        has_reason |= it.sets_trap_reason;
        pc = it.next;
    }
    return 0;
}

/* The backward jumps that a path has taken. */
struct loops {
    uint64_t from[MAX_LOOPS];
    size_t count;
};

static bool is_first_visit(struct loops *loops, uint64_t pc)
{
    for (size_t i = 0; i < loops->count; i++)
        if (loops->from[i] == pc)
            return false;
    if (loops->count == MAX_LOOPS)
        return false;
    loops->from[loops->count++] = pc;
    return true;
}

/* The next PcDesc by address may belong to a block that has nothing to do with pc. So this follows
 * the likely path: every jump, and each loop once. */
uint32_t scopes_ahead(const struct compiled_code *code, uint64_t pc)
{
    struct pc_desc desc = pc_desc_from(code, pc);
    struct loops loops = {0};
    int branches = 0;
    for (int count = 0; count < MAX_INSTRUCTIONS_AHEAD && desc.pc > pc; count++) {
        struct instruction_flow it = code->layout->machine->flow_at(&code->bytes, pc);
        if (it.flow >= FLOW_RETURNS)
            return 0;
        uint32_t trap = it.flow == FLOW_BRANCHES && branches++ < MAX_TRAPS_TRIED
                            ? scopes_of_trap(code, it.target)
                            : 0;
        if (trap)
            return trap;
        bool is_backward = it.flow >= FLOW_BRANCHES && it.target <= pc;
        bool is_taken = is_backward ? is_first_visit(&loops, pc) : it.flow == FLOW_JUMPS;
        pc = is_taken ? it.target : it.next;
        if (is_taken)
            desc = pc_desc_from(code, pc);
    }
    return desc.pc <= pc ? desc.scope : 0;
}

/* Each record starts with three numbers: see DebugInformationRecorder::describe_scope in
 * share/code/debugInfoRec.cpp. */
size_t scopes_decode(const struct compiled_code *code, uint32_t innermost,
                     struct java_scope scopes[MAX_INLINING])
{
    const struct code_blob *blob = code->blob;
    const uint64_t version = code->layout->version;
    size_t count = 0;
    for (uint32_t offset = innermost; offset;) {
        struct cursor record = cursor_at(&code->bytes, blob->scopes + offset);
        offset = cursor_unsigned5(&record, version);
        uint32_t method_number = cursor_unsigned5(&record, version);
        uint32_t bci_plus_one = cursor_unsigned5(&record, version); /* 0 on entry */
        if (record.failed || count == MAX_INLINING)
            return 0;
        scopes[count++] = (struct java_scope){
            memory_value(&code->bytes, blob->metadata + (method_number - 1) * WORD_SIZE, WORD_SIZE),
            bci_plus_one - (bci_plus_one > 0)};
    }
    return count && scopes[count - 1].method == blob->method ? count : 0;
}
