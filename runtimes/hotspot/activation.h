/* One physical frame: what runs in it, and the ways in which it may lead to its caller. */
#pragma once

#include "runtimes/hotspot/jvm.h"

enum activation_kind {
    ACTIVATION_NATIVE,
    ACTIVATION_CALL_STUB,
    ACTIVATION_INTERPRETED,
    ACTIVATION_COMPILED,
    ACTIVATION_STUB,
};

struct activation {
    enum activation_kind kind;
    struct frame frame;     /* its own method or stub */
    struct jvm_site site;   /* if compiled, or a stub */
    struct java_scope call; /* no method unless it is Java at a known bytecode */
    bool is_certain;        /* it has one exit, which is no guess */
    bool is_unrecognized;   /* interpreted, but its slots hold no method */
    struct exit_list exits;
};

/* False if no frame can stand at this position. */
bool activation_at(struct jvm *jvm, const struct memory *stack, const struct walk_position *at,
                   struct activation *activation);
