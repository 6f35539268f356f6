/* What the words of a call of _PyEval_EvalFrameDefault, in Python/ceval.c, say of Python frames. */
#pragma once

#include "runtimes/interpreter.h"

/* Their state is a struct python. */
extern const struct interpreter_ops python_interpreter_ops;
