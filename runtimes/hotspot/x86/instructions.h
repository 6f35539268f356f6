/* Reading the x86-64 code that HotSpot generates. */
#pragma once

#include "runtimes/hotspot/machine.h"
#include "unwind/x86/decode.h"

#define LEAVE "\xc9"

struct instruction {
    struct x86_instruction fields;
    enum flow flow;
    uint64_t next, target;
};

struct instruction instruction_at(const struct memory *code, uint64_t pc);
bool code_starts_with(const struct memory *code, uint64_t pc, const char *bytes);
