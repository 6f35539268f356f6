#include "unwind/x86/prologue.h"

#include "unwind/x86/flow.h"

enum {
    /* endbr64, then the jump. */
    STUB_INSTRUCTIONS = 2,
    /* Enough for the checks of arguments that come before a frame is made. */
    OPENING_INSTRUCTIONS = 24,
};

static bool is_from_entry(struct x86_value value)
{
    return x86_counts_from(value, X86_SP);
}

static struct frame_layout in_register(const struct machine *machine, const struct x86_path *path,
                                       unsigned reg)
{
    return (struct frame_layout){{.kind = RULE_SCANNED,
                                  .cfa_register = x86_dwarf_number(machine, reg),
                                  .cfa_offset = machine->word_size - path->value[reg].offset}};
}

/* Whatever still counts from the entry's SP tells where that was. SP comes first, since old kernels
 * lose other registers, and scratch registers last, since not every write to one is seen. */
static struct frame_layout find_cfa(const struct machine *machine, const struct x86_path *path)
{
    const struct x86_value sp = path->value[X86_SP];
    if (is_from_entry(sp))
        return in_register(machine, path, X86_SP);
    if (is_from_entry(path->value[X86_BP]))
        return in_register(machine, path, X86_BP);
    for (const struct x86_store *it = path->stores; it < path->stores + path->store_count; it++)
        if (is_from_entry(it->value) && x86_have_one_base(it->at, sp))
            return (struct frame_layout){{.kind = RULE_SCANNED,
                                          .cfa_register = machine->sp,
                                          .cfa_offset = it->at.offset - sp.offset},
                                         .is_indirect = true,
                                         .addend = machine->word_size - it->value.offset};
    struct frame_layout layout = {{.kind = RULE_NONE}};
    for (unsigned reg = 0; reg < X86_REGISTERS; reg++)
        if (is_from_entry(path->value[reg]) &&
            (layout.rule.kind == RULE_NONE ||
             machine->tracked_mask >> x86_dwarf_number(machine, reg) & 1))
            layout = in_register(machine, path, reg);
    return layout;
}

static struct frame_layout layout_of(const struct machine *machine, const struct x86_path *path)
{
    struct frame_layout layout = find_cfa(machine, path);
    layout.rule.return_slot = -1;
    for (size_t i = 0; i < machine->tracked_count; i++) {
        int slot = path->saved_at[i].offset / machine->word_size - 1;
        if (is_from_entry(path->saved_at[i]) && slot < -1 && slot >= INT16_MIN)
            layout.rule.saved_slot[i] = (int16_t)slot;
    }
    return layout;
}

static enum reach reach_by(enum x86_outcome outcome, const struct x86_path *path)
{
    if (outcome == X86_RETURNS || outcome == X86_DEAD_END)
        return NEVER_REACHES;
    /* A tail call leaves the stack as it found it. */
    bool has_frame = !is_from_entry(path->value[X86_SP]) || path->value[X86_SP].offset != 0;
    return outcome == X86_JUMPS_BY_POINTER && has_frame ? HARDLY_REACHES : MAY_REACH;
}

struct prologue x86_read_prologue(const struct scan_request *request, uint64_t entry, uint64_t end)
{
    struct x86_flow flow;
    x86_flow_begin(&flow, request, entry, MAX(request->pc, entry));
    enum reach reach = NEVER_REACHES;
    for (int count = 0; count < X86_LONG_SCAN; count++) {
        if (flow.path.pc >= request->pc && flow.path.pc < end)
            return (struct prologue){REACHES, layout_of(request->machine, &flow.path)};
        enum x86_outcome outcome = x86_flow_step(&flow);
        /* What follows a call that never returns is reached in other ways, with another SP. */
        if (outcome == X86_CALLS && !(request->is_return_address && flow.path.pc == request->pc))
            x86_flow_put_off_path(&flow);
        /* A call that ends its function has a return address all the same. */
        if (outcome == X86_GOES_ON || outcome == X86_CALLS ||
            (outcome == X86_DEAD_END && request->is_return_address && flow.path.pc == request->pc))
            continue;
        if (outcome == X86_JUMPS_BY_SLOT && flow.slot && count < STUB_INSTRUCTIONS)
            return (struct prologue){LEAVES_BY_SLOT, .slot = flow.slot};
        reach = MIN(reach, reach_by(outcome, &flow.path));
        if (!x86_flow_next_path(&flow))
            return (struct prologue){flow.has_dropped_a_path ? MAY_REACH : reach};
    }
    return (struct prologue){MAY_REACH};
}

bool x86_moves_sp(const struct scan_request *request, uint64_t end)
{
    struct cursor code = cursor_at(&request->code, request->pc);
    code.left = MIN(code.left, end - request->pc);
    struct x86_path path;
    struct x86_instruction it;
    x86_path_begin(&path, request->pc);
    for (int count = 0; count < OPENING_INSTRUCTIONS &&
                        x86_decode(&code, request->machine->word_size == 8, &it) && code.left;
         count++) {
        x86_path_execute(&path, request->machine, &it);
        if (!is_from_entry(path.value[X86_SP]) || path.value[X86_SP].offset < 0)
            return true;
    }
    return false;
}
