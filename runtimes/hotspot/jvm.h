/* All that we hold for one JVM. */
#pragma once

#include "runtimes/hotspot/continuations.h"
#include "runtimes/hotspot/interpreter.h"
#include "runtimes/hotspot/sites.h"

/* What all JVMs share. */
struct hotspot {
    size_t jvm_count; /* they divide one bound on memory among them */
    uint8_t *chunk;   /* room for a copy of one, made when first needed */
};

struct jvm {
    struct hotspot *shared;
    struct runtime_process *process;
    struct jvm_layout layout;
    routine_list routines;
    uint64_t call_stub_return; /* where Java returns to native code */
    struct jvm_changes changes;
    struct template_interpreter interpreter;
    struct continuations continuations;

    /* These hold numbers of named frames, and are emptied together. */
    uint32_t names_generation;
    uint32_t interpreter_function, call_stub_function, enter_special_function;
    struct java_methods methods;
    struct code_blobs blobs;
    struct jvm_sites sites;
};
