/* The DWARF expressions that CFI uses, in the form that libdw parses them into. */
#pragma once

#include <elfutils/libdw.h>

#include "unwind/machine.h"

struct expression_inputs {
    const struct machine *machine;
    const struct registers *registers;
    const struct memory *stack;
    uint64_t cfa;
};

enum evaluation {
    EVALUATED,
    BEYOND_STACK, /* it needs a word above the bytes that we have */
    BELOW_STACK,  /* it needs a word below them */
    UNEVALUABLE,
};

/* With `is_location`, the result is what lies at the place that the expression describes. */
enum evaluation expression_evaluate(const Dwarf_Op *ops, size_t count, bool is_location,
                                    const struct expression_inputs *inputs, uint64_t *result);
