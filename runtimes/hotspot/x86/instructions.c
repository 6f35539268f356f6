#include "runtimes/hotspot/x86/instructions.h"

struct instruction instruction_at(const struct memory *code, uint64_t pc)
{
    struct instruction it = {.flow = FLOW_ENDS};
    struct cursor cursor = cursor_at(code, pc);
    size_t left = cursor.left;
    if (!x86_decode(&cursor, true, &it.fields))
        return it;
    it.next = pc + (left - cursor.left);
    it.target = it.next + (uint64_t)it.fields.immediate;
    unsigned op = it.fields.opcode;
    unsigned group = op == 0xff ? it.fields.reg & 7 : 0;
    if (op == 0xe8 || group == 2)
        it.flow = FLOW_CALLS;
    else if ((op & ~15U) == 0x70 || (op & ~15U) == X86_ESCAPED + 0x80)
        it.flow = FLOW_BRANCHES;
    else if (op == 0xe9 || op == 0xeb)
        it.flow = FLOW_JUMPS;
    else if (op == 0xc3)
        it.flow = FLOW_RETURNS;
    else if (group != 4 && op != 0xf4 && op != 0xcc) /* jmp, hlt, int3 */
        it.flow = FLOW_GOES_ON;
    return it;
}

bool code_starts_with(const struct memory *code, uint64_t pc, const char *bytes)
{
    struct cursor cursor = cursor_at(code, pc);
    const void *found = cursor_take(&cursor, strlen(bytes));
    return found && memcmp(found, bytes, strlen(bytes)) == 0;
}
