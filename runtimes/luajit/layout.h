/* Where LuaJIT 2.1 keeps what we read, on x86-64 with 64-bit references (GC64). Source files that
 * this folder cites are LuaJIT's own. */
#pragma once

#include "runtimes/language.h"

/* lj_obj.h, lj_frame.h and lj_jit.h. */
enum {
    LUA_OBJECT_TYPE = 9,
    LUA_TYPE_THREAD = 6,
    LUA_TYPE_PROTO = 7,
    LUA_TYPE_FUNCTION = 8,
    LUA_TYPE_TRACE = 9,
    LUA_STRING_TEXT = 24,

    LUA_STATE_GLOBALS = 16,
    LUA_STATE_BASE = 32,
    LUA_STATE_MAXSTACK = 48,
    LUA_STATE_STACK = 56,
    LUA_STATE_CFRAME = 80,
    LUA_STATE_SIZE = 88,

    LUA_FUNCTION_FFID = 10, /* 0 for one written in Lua */
    LUA_FUNCTION_PC = 32,
    LUA_FUNCTION_SIZE = 40,

    LUA_PROTO_SIZEBC = 12,
    LUA_PROTO_K = 32,
    LUA_PROTO_SIZEKGC = 48,
    LUA_PROTO_CHUNKNAME = 64,
    LUA_PROTO_FIRSTLINE = 72,
    LUA_PROTO_NUMLINE = 76,
    LUA_PROTO_LINEINFO = 80,
    LUA_PROTO_UVINFO = 88,
    LUA_PROTO_VARINFO = 96,
    LUA_PROTO_SIZE = 104, /* its bytecode follows */
    LUA_INSTRUCTION_SIZE = 4,

    LUA_TRACE_NSNAP = 10,
    LUA_TRACE_IR = 32,
    LUA_TRACE_SNAP = 48,
    LUA_TRACE_SNAPMAP = 56,
    LUA_TRACE_SZMCODE = 84,
    LUA_TRACE_MCODE = 88,
    LUA_TRACE_MCLOOP = 96,
    LUA_TRACE_SIZE = 100,

    /* From SP, in the native frame of a call of the VM. */
    LUA_CFRAME_NRES = 8,
    LUA_CFRAME_L = 16,
    LUA_CFRAME_PC = 24,
};

/* In a build's data. They count from global_State, which differs from one revision to the next. */
enum {
    LUA_VMSTATE,
    LUA_JIT_BASE,
    LUA_TRACES,
};

/* Serves in struct language_ops. */
enum attach_result luajit_identify(const struct runtime_process *process,
                                   const struct runtime_file *file, struct language_build *build,
                                   struct error *error);
