#include "tests/unit/unit.h"

#include <dwarf.h>

#include "unwind/expression.h"

static const uint64_t stack_words[] = {11, 22, 33};
static const struct memory stack = {0x1000, (const uint8_t *)stack_words, sizeof stack_words};
static const struct machine machine = {.word_size = 8};
static struct registers registers = {.known = 1 << 7 | 1 << 16, .value = {[7] = 0x1000}};
static uint64_t result;

#define EVALUATE(is_location, ...)                                                                 \
    expression_evaluate(                                                                           \
        (const Dwarf_Op[]){__VA_ARGS__}, COUNT_OF(((Dwarf_Op[]){__VA_ARGS__})), is_location,       \
        &(struct expression_inputs){&machine, &registers, &stack, 0x1010}, &result)

TEST(a_plt_stub_has_pushed_from_its_eleventh_byte)
{
    for (uint64_t offset = 0; offset < 16; offset++) {
        registers.value[16] = 0x4020 + offset;
        assert_int_equal(EVALUATE(false, {DW_OP_breg7, 8}, {DW_OP_breg16}, {DW_OP_lit15},
                                  {DW_OP_and}, {DW_OP_lit11}, {DW_OP_ge}, {DW_OP_lit3}, {DW_OP_shl},
                                  {DW_OP_plus}),
                         EVALUATED);
        assert_int_equal(result, offset < 11 ? 0x1008 : 0x1010);
    }
}

TEST(a_location_is_read_and_a_value_is_not)
{
    assert_int_equal(EVALUATE(true, {DW_OP_call_frame_cfa}, {DW_OP_plus_uconst, (uint64_t)-8}),
                     EVALUATED);
    assert_int_equal(result, 22);
    assert_int_equal(EVALUATE(true, {DW_OP_call_frame_cfa}, {DW_OP_stack_value}), EVALUATED);
    assert_int_equal(result, 0x1010);
}

TEST(reads_outside_the_copy_say_on_which_side)
{
    assert_int_equal(EVALUATE(true, {DW_OP_breg7, 17}), BEYOND_STACK);
    assert_int_equal(EVALUATE(true, {DW_OP_breg7, (uint64_t)-1}), BELOW_STACK);
}

TEST(the_stack_operations_and_branches_work)
{
    assert_int_equal(EVALUATE(false, {DW_OP_lit1}, {DW_OP_lit2}, {DW_OP_lit9}, {DW_OP_rot},
                              {DW_OP_drop}, {DW_OP_minus}),
                     EVALUATED);
    assert_int_equal(result, 8);
    assert_int_equal(EVALUATE(false, {DW_OP_lit5, .offset = 0}, {DW_OP_dup, .offset = 1},
                              {DW_OP_bra, 1, .offset = 2}, {DW_OP_neg, .offset = 5},
                              {DW_OP_nop, .offset = 6}),
                     EVALUATED);
    assert_int_equal(result, 5);
}

TEST(nonsense_ends_without_harm)
{
    assert_int_equal(EVALUATE(false, {DW_OP_skip, (uint64_t)-3}), UNEVALUABLE);
    assert_int_equal(EVALUATE(false, {DW_OP_lit1}, {DW_OP_skip, (uint64_t)-4, .offset = 1}),
                     UNEVALUABLE);
    assert_int_equal(EVALUATE(false, {DW_OP_plus}), UNEVALUABLE);
    assert_int_equal(EVALUATE(false, {DW_OP_breg3}), UNEVALUABLE);
    assert_int_equal(EVALUATE(false, {DW_OP_bregx, UINT64_MAX}), UNEVALUABLE);
    assert_int_equal(EVALUATE(false, {DW_OP_breg7}, {DW_OP_deref_size, 200}), UNEVALUABLE);
}

RUN_TESTS(cmocka_unit_test(a_plt_stub_has_pushed_from_its_eleventh_byte),
          cmocka_unit_test(a_location_is_read_and_a_value_is_not),
          cmocka_unit_test(reads_outside_the_copy_say_on_which_side),
          cmocka_unit_test(the_stack_operations_and_branches_work),
          cmocka_unit_test(nonsense_ends_without_harm))
