#include "agent/runtimes/hotspot/scopes.h"

#include "agent/runtimes/hotspot/instructions.h"

enum {
    MAX_INSTRUCTIONS_AHEAD = 1024,
    MAX_TURNS = 8,
    MAX_TRAPS_TRIED = 32,
    MAX_TRAP_INSTRUCTIONS = 24,
    MOV_TO_ESI = 0xbe,
};

struct point {
    uint64_t pc;
    uint32_t scope;
};

static struct point point_number(const struct compiled_code *code, uint64_t number)
{
    const struct layout *layout = code->layout;
    uint64_t address = code->blob->points + number * layout->point.type_size;
    int32_t offset = (int32_t)memory_value(&code->bytes, address + layout->point.pc, 4);
    return (struct point){code->blob->code + (uint64_t)offset,
                          (uint32_t)memory_value(&code->bytes, address + layout->point.scope, 4)};
}

/* The first at or after pc. Points ascend, between two that have no scope. */
static struct point point_from(const struct compiled_code *code, uint64_t pc)
{
    uint64_t count = (code->blob->points_end - code->blob->points) / code->layout->point.type_size;
    uint64_t low = 0;
    for (uint64_t high = count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (point_number(code, middle).pc < pc)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? point_number(code, low) : (struct point){UINT64_MAX, 0};
}

uint32_t scopes_at(const struct compiled_code *code, uint64_t pc)
{
    struct point point = point_from(code, pc);
    return point.pc == pc ? point.scope : 0;
}

/* C2 guards its assumptions with branches to uncommon traps: calls with a negative reason in ESI.
 * The trap's scope is that of the branch, and long stretches of code have no other. */
static uint32_t scopes_of_trap(const struct compiled_code *code, uint64_t pc)
{
    bool has_reason = false;
    for (int count = 0; count < MAX_TRAP_INSTRUCTIONS; count++) {
        struct instruction it = instruction_at(&code->bytes, pc);
        if (it.flow != FLOW_GOES_ON)
            return it.flow == FLOW_CALLS && has_reason ? scopes_at(code, it.next) : 0;
        has_reason |= it.fields.opcode == MOV_TO_ESI && it.fields.immediate < 0;
        pc = it.next;
    }
    return 0;
}

/* The backward jumps that a path has taken. */
struct turns {
    uint64_t from[MAX_TURNS];
    size_t count;
};

static bool is_first_visit(struct turns *turns, uint64_t pc)
{
    for (size_t i = 0; i < turns->count; i++)
        if (turns->from[i] == pc)
            return false;
    if (turns->count == MAX_TURNS)
        return false;
    turns->from[turns->count++] = pc;
    return true;
}

/* The next point by address may belong to a block that has nothing to do with pc. So this follows
 * the likely path: every jump, and each loop once. */
uint32_t scopes_ahead(const struct compiled_code *code, uint64_t pc)
{
    struct point point = point_from(code, pc);
    struct turns turns = {0};
    int branches = 0;
    for (int count = 0; count < MAX_INSTRUCTIONS_AHEAD && point.pc > pc; count++) {
        struct instruction it = instruction_at(&code->bytes, pc);
        if (it.flow >= FLOW_RETURNS)
            return 0;
        uint32_t trap = it.flow == FLOW_BRANCHES && branches++ < MAX_TRAPS_TRIED
                            ? scopes_of_trap(code, it.target)
                            : 0;
        if (trap)
            return trap;
        bool is_backward = it.flow >= FLOW_BRANCHES && it.target <= pc;
        bool is_taken = is_backward ? is_first_visit(&turns, pc) : it.flow == FLOW_JUMPS;
        pc = is_taken ? it.target : it.next;
        if (is_taken)
            point = point_from(code, pc);
    }
    return point.pc <= pc ? point.scope : 0;
}

size_t scopes_decode(const struct compiled_code *code, uint32_t innermost,
                     struct scope scopes[MAX_INLINING])
{
    const struct blob *blob = code->blob;
    const uint64_t version = code->layout->version;
    size_t count = 0;
    for (uint32_t offset = innermost; offset;) {
        struct cursor record = cursor_at(&code->bytes, blob->scopes + offset);
        offset = cursor_packed(&record, version);
        uint32_t method_number = cursor_packed(&record, version);
        uint32_t bci_plus_one = cursor_packed(&record, version); /* 0 on entry */
        if (record.failed || count == MAX_INLINING)
            return 0;
        scopes[count++] = (struct scope){
            memory_value(&code->bytes, blob->metadata + (method_number - 1) * WORD, WORD),
            bci_plus_one - (bci_plus_one > 0)};
    }
    return count && scopes[count - 1].method == blob->method ? count : 0;
}
