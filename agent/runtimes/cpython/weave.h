/* Puts a thread's Python frames, read after the sample, in place of the evaluator's native ones. */
#pragma once

#include "agent/runtimes/cpython/interpreter.h"

/* Returns whether it changed the walk. */
bool python_weave(struct interpreter *interpreter, const struct runtime_sample *sample);
/* Gives back the memory that it works in. */
void python_weave_free(void);
