/* What the machine code itself says about a pc. */
#pragma once

#include "agent/runtimes/hotspot/exit.h"
#include "unwind/x86/decode.h"

#define LEAVE "\xc9"

enum flow {
    FLOW_GOES_ON,
    FLOW_CALLS,
    FLOW_BRANCHES, /* to `target`, or goes on */
    FLOW_JUMPS,    /* to `target` */
    FLOW_RETURNS,
    FLOW_ENDS, /* an indirect jump, or no instruction */
};

struct instruction {
    struct x86_instruction fields;
    enum flow flow;
    uint64_t next, target;
};

struct instruction instruction_at(const struct memory *code, uint64_t pc);
bool code_starts_with(const struct memory *code, uint64_t pc, const char *bytes);

/* For a compiled method away from a safepoint, perhaps half way into or out of its frame. */
struct exit exit_of_method(const struct memory *code, uint64_t pc, uint32_t frame_size);
struct exit exit_of_adapter(const struct memory *code, uint64_t pc);
/* For hand-written code. False if it does not tell. */
bool exit_of_stub(const struct memory *code, uint64_t pc, struct exit *exit);
bool follows_call(const struct memory *code, uint64_t pc);
/* Whether pc lies before the end of the routine that starts at `entry`. */
bool routine_reaches(const struct memory *code, uint64_t entry, uint64_t pc);
