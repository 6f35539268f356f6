/* One physical frame: what runs in it, and the ways in which it may lead to its caller. */
#pragma once

#include "agent/runtimes/hotspot/jvm.h"

#define MAX_EXITS 6

enum activation_kind {
    ACTIVATION_NATIVE,
    ACTIVATION_CALL_STUB,
    ACTIVATION_INTERPRETED,
    ACTIVATION_COMPILED,
    ACTIVATION_STUB,
};

struct activation {
    enum activation_kind kind;
    struct frame frame;   /* its own method or stub */
    struct site site;     /* if compiled, or a stub */
    struct scope call;    /* no method unless it is Java at a known bytecode */
    bool is_certain;      /* it has one exit, which is no guess */
    bool is_unrecognized; /* interpreted, but its slots hold no method */
    size_t exit_count;
    struct exit exits[MAX_EXITS]; /* the likeliest first */
};

/* False if no frame can stand at this position. */
bool activation_at(struct jvm *jvm, const struct memory *stack, const struct walk_position *at,
                   struct activation *activation);
