/* A trace writes nothing to Lua's stack until it ends. The frames that it has entered are in its
 * snapshots, which say what the stack would hold if it ended there. */
#pragma once

#include "runtimes/luajit/layout.h"

/* With the two that hold its pc. */
#define MAX_SNAPSHOT_ENTRIES (UINT8_MAX + 2)

struct lua_snapshot {
    uint64_t first_slot; /* the address of the function that the trace began in */
    uint64_t base, pc;   /* of the innermost frame */
    /* That of the innermost frame which the next snapshot has too. Any within it may have been left
     * by now. */
    uint64_t sure_base;
    uint64_t ir;
    size_t count;
    uint32_t entries[2 * MAX_SNAPSHOT_ENTRIES]; /* its own, and then the next one's */
    ;
};

/* The last one before an address in the running trace. False if it cannot be told. */
bool lua_read_snapshot(const struct language *lua, uint64_t globals, uint64_t jit_base,
                       uint64_t address, struct lua_snapshot *snapshot);
/* The constant that it has for a slot which links two frames, or 0. */
uint64_t lua_snapshot_link(const struct language *lua, const struct lua_snapshot *snapshot,
                           uint64_t slot_address);
/* Whether the trace has replaced its first function by a tail call. */
bool lua_snapshot_has_tail_call(const struct lua_snapshot *snapshot);
