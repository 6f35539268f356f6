#include "unwind/x86/flow.h"

void x86_flow_begin(struct x86_flow *flow, const struct scan_request *request, uint64_t pc,
                    uint64_t goal)
{
    /* The waiting paths are many, and need no clearing. */
    memset(flow, 0, offsetof(struct x86_flow, waiting));
    flow->request = request;
    flow->goal = goal;
    x86_path_begin(&flow->path, pc);
}

/* The slot that holds this target, or the empty one where it belongs. */
static uint32_t *target_slot(struct x86_flow *flow, uint64_t pc)
{
    size_t slot = (uint32_t)pc * 2654435761U >> 16;
    while (flow->targets[slot %= X86_TARGET_SLOTS] && flow->targets[slot] != (uint32_t)pc)
        slot++;
    return &flow->targets[slot];
}

/* Returns whether the path in hand goes on. */
static bool branch(struct x86_flow *flow, uint64_t target, bool always_jumps)
{
    struct x86_path *path = &flow->path;
    uint32_t *slot = target_slot(flow, target);
    if (*slot)
        return !always_jumps;
    bool jumps = always_jumps || (target > path->pc && target <= flow->goal);
    bool has_room = always_jumps || flow->waiting_count < X86_MAX_WAITING_PATHS;
    if (flow->target_count == X86_TARGET_SLOTS / 2 || (!has_room && !jumps)) {
        flow->has_dropped_a_path = true;
        return !always_jumps;
    }
    flow->target_count++;
    *slot = (uint32_t)target;
    flow->has_dropped_a_path |= !has_room;
    if (has_room && !always_jumps) {
        flow->waiting[flow->waiting_count] = *path;
        flow->waiting[flow->waiting_count++].pc = jumps ? path->pc : target;
    }
    if (jumps)
        path->pc = target;
    return true;
}

static enum x86_outcome jump_indirectly(struct x86_flow *flow, const struct x86_instruction *it)
{
    const uint8_t ebx = 3;
    bool is_64_bit = flow->request->machine->word_size == 8;
    if (!it->has_memory || (it->base != X86_IP_BASE && (is_64_bit || it->base != ebx)))
        return X86_JUMPS_BY_POINTER;
    flow->slot = is_64_bit ? flow->path.pc + (uint64_t)it->displacement : 0;
    return X86_JUMPS_BY_SLOT;
}

enum x86_outcome x86_flow_step(struct x86_flow *flow)
{
    const struct scan_request *request = flow->request;
    struct x86_path *path = &flow->path;
    struct cursor code = cursor_at(&request->code, path->pc);
    size_t left = code.left;
    struct x86_instruction it;
    if (!x86_decode(&code, request->machine->word_size == 8, &it))
        return X86_UNCLEAR;
    path->pc += left - code.left;
    const unsigned op = it.opcode;
    const unsigned group = op == 0xff ? it.reg & 7 : 0;
    if (op == 0xc3 || op == 0xc2)
        return X86_RETURNS;
    if (op == 0xf4 || op == 0xcc || op == X86_ESCAPED + 0x0b) /* hlt, int3, ud2 */
        return X86_DEAD_END;
    if (group == 4)
        return jump_indirectly(flow, &it);
    if (op == 0xe8 || group == 2) {
        if (path->sp_at_call.base == X86_UNKNOWN)
            path->sp_at_call = path->value[X86_SP];
        return request->has_foreign_calls          ? X86_UNCLEAR
               : path->pc == request->function_end ? X86_DEAD_END
                                                   : X86_CALLS;
    }
    bool always_jumps = op == 0xe9 || op == 0xeb;
    if (always_jumps || (op & ~15U) == 0x70 || (op & ~15U) == X86_ESCAPED + 0x80 ||
        (op & ~3U) == 0xe0)
        return branch(flow, path->pc + (uint64_t)it.immediate, always_jumps) ? X86_GOES_ON
                                                                             : X86_DEAD_END;
    x86_path_execute(path, request->machine, &it);
    /* A long scan must not go through the same code again for each way into it. */
    return flow->goal && *target_slot(flow, path->pc) ? X86_DEAD_END : X86_GOES_ON;
}

bool x86_flow_next_path(struct x86_flow *flow)
{
    if (!flow->waiting_count)
        return false;
    flow->path = flow->waiting[--flow->waiting_count];
    return true;
}

void x86_flow_put_off_path(struct x86_flow *flow)
{
    if (!flow->waiting_count)
        return;
    const struct x86_path path = flow->path;
    flow->path = flow->waiting[flow->waiting_count - 1];
    memmove(flow->waiting + 1, flow->waiting, (flow->waiting_count - 1) * sizeof path);
    flow->waiting[0] = path;
}
