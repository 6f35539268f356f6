/* All that we hold for one JVM. */
#pragma once

#include "agent/runtimes/hotspot/interpreter.h"
#include "agent/runtimes/hotspot/sites.h"

struct jvm {
    struct host_process *host;
    struct layout layout;
    routine_list routines;
    uint64_t call_stub_return; /* where Java returns to native code */
    struct changes changes;
    struct interpreter interpreter;

    /* These hold numbers of named frames, and are emptied together. */
    uint32_t names_generation;
    uint32_t interpreter_function, call_stub_function;
    struct methods methods;
    struct blobs blobs;
    struct sites sites;
};
