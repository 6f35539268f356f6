/* The template interpreter. RBP points at the running method's frame, except in the stretches of
 * its code that this finds: before the frame is built, and after it is taken down. */
#pragma once

#include "agent/runtimes/hotspot/blobs.h"
#include "agent/runtimes/hotspot/exit.h"

struct frameless_span {
    uint64_t start, end;
    struct exit exit;
    bool is_entry; /* RBX holds the method */
};

struct interpreter {
    uint64_t start, end;                /* 0 until it has been mapped */
    ARRAY(struct frameless_span) spans; /* ascending */
};

void interpreter_map(struct interpreter *interpreter, struct blobs *blobs, struct blob *blob);
/* NULL where RBP is the method's. */
const struct frameless_span *interpreter_span(const struct interpreter *interpreter, uint64_t pc);
