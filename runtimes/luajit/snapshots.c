#include "runtimes/luajit/snapshots.h"

/* lj_jit.h and lj_ir.h. */
enum {
    MAX_SNAPSHOTS = 512,
    SLOT_SHIFT = 24,
    SNAP_FRAME = 0x10000,
    REF_BIAS = 0x8000,
    FIRST_BASE_SLOT = 2,
};

struct snapshot_header {
    uint32_t mapofs;
    uint16_t ref, mcofs;
    uint8_t nslots, topslot, nent, count;
};

static bool read_running_trace(const struct language *lua, uint64_t globals, uint64_t address,
                               struct remote_object *trace)
{
    const struct runtime_process *process = lua->process;
    const uint64_t *offsets = lua->build.data;
    const int32_t number = (int32_t)remote_word(process, globals + offsets[LUA_VMSTATE]);
    const uint64_t traces = number > 0 ? remote_word(process, globals + offsets[LUA_TRACES]) : 0;
    return traces &&
           remote_object_read(process, remote_word(process, traces + (uint64_t)number * WORD_SIZE),
                              LUA_TRACE_SIZE, trace) &&
           field_u8(trace, LUA_OBJECT_TYPE) == LUA_TYPE_TRACE &&
           address - field_u64(trace, LUA_TRACE_MCODE) < field_u32(trace, LUA_TRACE_SZMCODE);
}

/* Equal constants have equal references, so equal links have equal entries. */
static uint64_t last_shared_link(const struct lua_snapshot *snapshot, const uint32_t *next,
                                 size_t next_count)
{
    uint64_t slot = FIRST_BASE_SLOT - 1;
    for (size_t i = 0, at = 0; i < snapshot->count; i++) {
        const uint32_t entry = snapshot->entries[i];
        if (!(entry & SNAP_FRAME))
            continue;
        while (at < next_count && next[at] != entry)
            at++;
        if (at == next_count)
            break;
        slot = entry >> SLOT_SHIFT;
    }
    return slot;
}

bool lua_read_snapshot(const struct language *lua, uint64_t globals, uint64_t jit_base,
                       uint64_t address, struct lua_snapshot *snapshot)
{
    struct remote_object trace;
    struct snapshot_header headers[MAX_SNAPSHOTS];
    if (!read_running_trace(lua, globals, address, &trace))
        return false;
    size_t count = field_u16(&trace, LUA_TRACE_NSNAP);
    /* Before 2021 they had another shape, and no offsets in the machine code. */
    if (count == 0 || count > MAX_SNAPSHOTS ||
        !remote_read(lua->process, field_u64(&trace, LUA_TRACE_SNAP), headers,
                     count * sizeof *headers) ||
        headers[0].mapofs || headers[0].mcofs)
        return false;
    const struct snapshot_header *last = &headers[count - 1], *header = last;
    while (header->mcofs > address - field_u64(&trace, LUA_TRACE_MCODE))
        header--;
    uint32_t *entries = snapshot->entries, *next = entries + header->nent + 2;
    const size_t next_count = header < last ? header[1].nent : 0;
    if (!remote_read(lua->process,
                     field_u64(&trace, LUA_TRACE_SNAPMAP) + header->mapofs * sizeof *entries,
                     entries, (size_t)(next + next_count - entries) * sizeof *entries))
        return false;
    uint64_t pc_and_base;
    memcpy(&pc_and_base, entries + header->nent, sizeof pc_and_base);
    snapshot->first_slot = jit_base - FIRST_BASE_SLOT * WORD_SIZE;
    snapshot->base = jit_base + (uint8_t)pc_and_base * WORD_SIZE;
    /* Unlike the interpreter's, it points at an instruction. */
    snapshot->pc = (pc_and_base >> 8) + LUA_INSTRUCTION_SIZE;
    snapshot->ir = field_u64(&trace, LUA_TRACE_IR);
    snapshot->count = header->nent;
    /* After the last, a loop goes back to its first frame, and any other trace ends. */
    snapshot->sure_base =
        header == last && !field_u32(&trace, LUA_TRACE_MCLOOP)
            ? snapshot->base
            : snapshot->first_slot + (last_shared_link(snapshot, next, next_count) + 1) * WORD_SIZE;
    return true;
}

static const uint32_t *entry_for(const struct lua_snapshot *snapshot, uint64_t slot)
{
    for (size_t i = 0; i < snapshot->count; i++)
        if (snapshot->entries[i] >> SLOT_SHIFT == slot)
            return &snapshot->entries[i];
    return NULL;
}

uint64_t lua_snapshot_link(const struct language *lua, const struct lua_snapshot *snapshot,
                           uint64_t slot_address)
{
    const uint32_t *entry = entry_for(snapshot, (slot_address - snapshot->first_slot) / WORD_SIZE);
    /* A 64-bit constant follows its instruction. */
    return entry && (uint16_t)*entry < REF_BIAS
               ? remote_word(lua->process, snapshot->ir + ((uint16_t)*entry + 1U) * WORD_SIZE)
               : 0;
}

bool lua_snapshot_has_tail_call(const struct lua_snapshot *snapshot)
{
    return entry_for(snapshot, 1);
}
