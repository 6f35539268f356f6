/* The template interpreter. The frame pointer points at the running method's frame, except in the
 * stretches of its code that this finds: before the frame is built, and after it is taken down. */
#pragma once

#include "runtimes/hotspot/blobs.h"

struct template_interpreter {
    uint64_t start, end;   /* 0 until it has been mapped */
    frameless_spans spans; /* ascending */
};

void interpreter_map(struct template_interpreter *interpreter, struct code_blobs *blobs,
                     struct code_blob *blob);
/* NULL where the frame pointer is the method's. */
const struct frameless_span *interpreter_span(const struct template_interpreter *interpreter,
                                              uint64_t pc);
