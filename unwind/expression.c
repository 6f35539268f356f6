#include "unwind/expression.h"

#include <dwarf.h>

enum {
    MAX_DEPTH = 32,
    MAX_STEPS = 256
};

struct evaluator {
    const struct expression_inputs *inputs;
    uint64_t values[MAX_DEPTH];
    size_t depth;
    enum evaluation outcome; /* the first failure stays */
    bool is_location;
};

static void fail(struct evaluator *evaluator, enum evaluation why)
{
    if (evaluator->outcome == EVALUATED)
        evaluator->outcome = why;
}

static void push(struct evaluator *evaluator, uint64_t value)
{
    if (evaluator->depth == MAX_DEPTH)
        fail(evaluator, UNEVALUABLE);
    else
        evaluator->values[evaluator->depth++] =
            evaluator->inputs->machine->word_size == 4 ? (uint32_t)value : value;
}

static uint64_t peek(struct evaluator *evaluator, uint64_t below_top)
{
    if (below_top < evaluator->depth)
        return evaluator->values[evaluator->depth - 1 - below_top];
    fail(evaluator, UNEVALUABLE);
    return 0;
}

static uint64_t pop(struct evaluator *evaluator)
{
    uint64_t top = peek(evaluator, 0);
    evaluator->depth -= evaluator->depth > 0;
    return top;
}

static int64_t as_signed(const struct evaluator *evaluator, uint64_t value)
{
    return evaluator->inputs->machine->word_size == 4 ? (int32_t)value : (int64_t)value;
}

static uint64_t register_value(struct evaluator *evaluator, uint64_t number)
{
    if (register_is_known(evaluator->inputs->registers, number))
        return evaluator->inputs->registers->value[number];
    fail(evaluator, UNEVALUABLE);
    return 0;
}

static void dereference(struct evaluator *evaluator, uint64_t size)
{
    const struct memory *stack = evaluator->inputs->stack;
    uint64_t address = pop(evaluator);
    uint64_t value = 0;
    if (size == 0 || size > sizeof value)
        fail(evaluator, UNEVALUABLE);
    else if (!memory_read(stack, address, size, &value))
        fail(evaluator, address < stack->address ? BELOW_STACK : BEYOND_STACK);
    push(evaluator, value);
}

static uint64_t combine(struct evaluator *evaluator, uint8_t atom)
{
    uint64_t right = pop(evaluator);
    uint64_t left = pop(evaluator);
    int order = COMPARE(as_signed(evaluator, left), as_signed(evaluator, right));
    switch (atom) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_shra:
        return (uint64_t)(as_signed(evaluator, left) >> MIN(right, 63));
    case DW_OP_eq:
        return order == 0;
    case DW_OP_ne:
        return order != 0;
    case DW_OP_lt:
        return order < 0;
    case DW_OP_le:
        return order <= 0;
    case DW_OP_gt:
        return order > 0;
    case DW_OP_ge:
        return order >= 0;
    default:
        fail(evaluator, UNEVALUABLE);
        return 0;
    }
}

/* Moves the top value down, under the next `count - 1`. */
static void rotate(struct evaluator *evaluator, size_t count)
{
    peek(evaluator, count - 1);
    if (evaluator->outcome != EVALUATED)
        return;
    uint64_t *lowest = &evaluator->values[evaluator->depth - count];
    uint64_t top = lowest[count - 1];
    memmove(lowest + 1, lowest, (count - 1) * sizeof top);
    *lowest = top;
}

static void apply(struct evaluator *evaluator, const Dwarf_Op *op)
{
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(evaluator, op->atom - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_consts:
        push(evaluator, op->number);
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push(evaluator, register_value(evaluator, op->atom - DW_OP_breg0) + op->number);
        break;
    case DW_OP_bregx:
        push(evaluator, register_value(evaluator, op->number) + op->number2);
        break;
    case DW_OP_regx:
        push(evaluator, register_value(evaluator, op->number));
        evaluator->is_location = false;
        break;
    case DW_OP_stack_value:
        evaluator->is_location = false;
        break;
    case DW_OP_call_frame_cfa:
        push(evaluator, evaluator->inputs->cfa);
        break;
    case DW_OP_plus_uconst:
        push(evaluator, pop(evaluator) + op->number);
        break;
    case DW_OP_neg:
        push(evaluator, -pop(evaluator));
        break;
    case DW_OP_not:
        push(evaluator, ~pop(evaluator));
        break;
    case DW_OP_deref:
        dereference(evaluator, evaluator->inputs->machine->word_size);
        break;
    case DW_OP_deref_size:
        dereference(evaluator, op->number);
        break;
    case DW_OP_dup:
    case DW_OP_over:
        push(evaluator, peek(evaluator, op->atom == DW_OP_over));
        break;
    case DW_OP_pick:
        push(evaluator, peek(evaluator, op->number));
        break;
    case DW_OP_drop:
        pop(evaluator);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        rotate(evaluator, op->atom == DW_OP_swap ? 2 : 3);
        break;
    case DW_OP_nop:
        break;
    default:
        push(evaluator, combine(evaluator, op->atom));
    }
}

/* The position of the operation that a branch leads to; `count` for the end. */
static size_t branch_target(const Dwarf_Op *ops, size_t count, const Dwarf_Op *branch)
{
    const uint64_t encoded_size = 3;
    uint64_t offset = branch->offset + encoded_size + (uint64_t)(int16_t)branch->number;
    size_t position = 0;
    while (position < count && ops[position].offset != offset)
        position++;
    return position;
}

enum evaluation expression_evaluate(const Dwarf_Op *ops, size_t count, bool is_location,
                                    const struct expression_inputs *inputs, uint64_t *result)
{
    struct evaluator evaluator = {.inputs = inputs, .is_location = is_location};
    for (size_t next = 0, steps = 0; next < count && evaluator.outcome == EVALUATED; steps++) {
        const Dwarf_Op *op = &ops[next++];
        if (steps == MAX_STEPS)
            fail(&evaluator, UNEVALUABLE);
        else if (op->atom != DW_OP_skip && op->atom != DW_OP_bra)
            apply(&evaluator, op);
        else if (op->atom == DW_OP_skip || pop(&evaluator))
            next = branch_target(ops, count, op);
    }
    if (evaluator.is_location)
        dereference(&evaluator, inputs->machine->word_size);
    *result = pop(&evaluator);
    return evaluator.outcome;
}
