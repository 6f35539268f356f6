/* Names and lines, from the prototypes of Lua's functions. A `pc` points past an instruction. */
#pragma once

#include "runtimes/luajit/layout.h"

/* In a site's data. */
enum {
    LUA_CALL_SLOTS, /* from the caller's base to this frame's, if the caller is Lua */
};

/* The site of a frame, with its line. `pc` is 0 for a function that is not Lua, and `caller_pc`
 * for such a caller. Functions have no names: like a traceback, this shows what the caller calls
 * it. */
bool lua_read_site(struct language *lua, uint64_t pc, uint64_t caller_pc, struct cached_site *site);

/* Whether the instruction before or at a pc is a return. */
bool lua_is_at_return(const struct language *lua, uint64_t pc);

/* The bytecode of a function. Both are 0 for one that is not Lua. */
struct lua_bytecode {
    uint64_t start, end;
};

/* Takes a slot's tagged value. False if that is no function. */
bool lua_read_function(struct language *lua, uint64_t value, struct lua_bytecode *bytecode);

static inline bool lua_is_pc_of(struct lua_bytecode bytecode, uint64_t pc)
{
    return pc >= bytecode.start && pc <= bytecode.end && pc % LUA_INSTRUCTION_SIZE == 0 && pc;
}
