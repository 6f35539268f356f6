/* The compilers' debug information: at some points of a compiled method, which bytecode of which
 * inlined methods is running. See share/code/pcDesc.hpp and share/code/scopeDesc.cpp. */
#pragma once

#include "runtimes/hotspot/blobs.h"

#define MAX_INLINING 128

struct compiled_code {
    const struct jvm_layout *layout;
    const struct code_blob *blob;
    struct memory bytes;
};

struct java_scope {
    uint64_t method;
    uint32_t bci;
};

/* These two return where the innermost scope is recorded, or 0. The first is for calls, which have
 * a point at their return address. The second finds the point that the code runs into next. */
uint32_t scopes_at(const struct compiled_code *code, uint64_t pc);
uint32_t scopes_ahead(const struct compiled_code *code, uint64_t pc);

/* Innermost first. Returns how many, or 0 unless they lead out to the blob's own method. */
size_t scopes_decode(const struct compiled_code *code, uint32_t innermost,
                     struct java_scope scopes[MAX_INLINING]);
