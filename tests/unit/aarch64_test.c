/* Reading aarch64 code that has no CFI. */
#include "tests/unit/unit.h"

#include "runtimes/hotspot/machine.h"
#include "unwind/aarch64/scan.h"

#define SP AARCH64_SP
#define FP AARCH64_FP
#define START 0x1000

/* An instruction, and the rule that holds just before it runs. */
struct line {
    uint32_t word;
    int cfa_register, cfa_offset, return_slot, fp_slot;
};

static struct rule scan(const uint32_t *words, size_t count, size_t at, bool is_return_address)
{
    return aarch64_scan(&(struct scan_request){.code = {START, (const uint8_t *)words, count * 4},
                                               .pc = START + at * 4,
                                               .is_return_address = is_return_address});
}

static void check(const struct line *lines, size_t count)
{
    uint32_t words[16];
    for (size_t i = 0; i < count; i++)
        words[i] = lines[i].word;
    for (size_t i = 0; i < count; i++) {
        struct rule rule = scan(words, count, i, false);
        assert_int_equal(rule.kind, RULE_SCANNED);
        assert_int_equal(rule.cfa_register, lines[i].cfa_register);
        assert_int_equal(rule.cfa_offset, lines[i].cfa_offset);
        assert_int_equal(rule.return_slot, lines[i].return_slot);
        assert_int_equal(rule.saved_slot[0], lines[i].fp_slot);
    }
}

TEST(a_signed_frame_is_known_at_every_instruction)
{
    static const struct line lines[] = {
        {0xd503233f, SP, 0},          /* paciasp */
        {0xa9be7bfd, SP, 0},          /* stp x29, x30, [sp, #-32]! */
        {0x910003fd, SP, 32, -3, -4}, /* mov x29, sp */
        {0xd10103ff, SP, 32, -3, -4}, /* sub sp, sp, #64 */
        {0xb4000040, SP, 96, -3, -4}, /* cbz x0, .+8 */
        {0x94000000, SP, 96, -3, -4}, /* bl */
        {0x910103ff, SP, 96, -3, -4}, /* add sp, sp, #64 */
        {0xa8c27bfd, SP, 32, -3, -4}, /* ldp x29, x30, [sp], #32 */
        {0xd50323bf, SP, 0},          /* autiasp */
        {0xd65f03c0, SP, 0},          /* ret */
    };
    check(lines, COUNT_OF(lines));
}

TEST(a_frame_of_varying_size_counts_from_the_frame_pointer)
{
    static const struct line lines[] = {
        {0xa9bf7bfd, SP, 0},          /* stp x29, x30, [sp, #-16]! */
        {0x910003fd, SP, 16, -1, -2}, /* mov x29, sp */
        {0xcb2063ff, FP, 16, -1, -2}, /* sub sp, sp, x0 */
        {0xd63f0020, FP, 16, -1, -2}, /* blr x1 */
        {0x910003bf, FP, 16, -1, -2}, /* mov sp, x29 */
        {0xa8c17bfd, SP, 16, -1, -2}, /* ldp x29, x30, [sp], #16 */
        {0xd65f0bff, SP, 0},          /* retaa */
    };
    check(lines, COUNT_OF(lines));
}

TEST(a_plt_stub_has_no_frame)
{
    /* adrp x16; ldr x17, [x16, #8]; add x16, x16, #8; br x17 */
    static const struct line lines[] = {
        {0x90000010, SP}, {0xf9400611, SP}, {0x91002210, SP}, {0xd61f0220, SP}};
    check(lines, COUNT_OF(lines));
}

TEST(a_frame_may_hold_the_link_register_alone)
{
    static const struct line lines[] = {
        {0xf81f0ffe, SP, 0},      /* str x30, [sp, #-16]! */
        {0xf1000400, SP, 16, -2}, /* subs x0, x0, #1 */
        {0x54ffffe1, SP, 16, -2}, /* b.ne .-4 */
        {0xf84107fe, SP, 16, -2}, /* ldr x30, [sp], #16 */
        {0xd65f03c0, SP, 0},      /* ret */
    };
    check(lines, COUNT_OF(lines));
}

TEST(no_rule_is_made_up)
{
    const uint32_t call_then_next_function[] = {0x94000000, 0xd65f03c0};
    assert_int_equal(scan(call_then_next_function, 2, 0, false).kind, RULE_NONE);
    assert_int_equal(scan(call_then_next_function, 2, 1, true).kind, RULE_NONE);
    /* b .; br x3; brk #1; udf */
    const uint32_t dead_ends[] = {0x14000000, 0xd61f0060, 0xd4200020, 0};
    for (size_t i = 0; i < COUNT_OF(dead_ends); i++)
        assert_int_equal(scan((uint32_t[]){dead_ends[i], 0xd65f03c0}, 2, 0, false).kind, RULE_NONE);
}

TEST(calls_and_the_signal_trampoline_are_recognized)
{
    /* bl .+16; blraa x1, x2; nop; mov x8, #139; svc #0 */
    const uint32_t words[] = {0x94000004, 0xd73f0822, 0xd503201f, 0xd2801168, 0xd4000001};
    const struct memory code = {START, (const uint8_t *)words, sizeof words};
    uint64_t target = 0;
    assert_int_equal(aarch64_call_before(&code, START + 4, &target), DIRECT_CALL);
    assert_int_equal(target, START + 16);
    assert_int_equal(aarch64_call_before(&code, START + 8, &target), INDIRECT_CALL);
    assert_int_equal(aarch64_call_before(&code, START + 12, &target), INDIRECT_CALL);
    assert_int_equal(aarch64_call_before(&code, START + 16, &target), NOT_A_CALL);
    assert_int_equal(aarch64_call_before(&code, START, &target), NOT_A_CALL);
    assert_int_equal(scan(words, COUNT_OF(words), 3, true).kind, RULE_SIGNAL_CONTEXT);
    assert_int_equal(scan(words, COUNT_OF(words), 5, false).kind, RULE_SIGNAL_CONTEXT);
}

TEST(random_words_give_no_rule_that_points_down_the_stack)
{
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        uint32_t words[8] = {[7] = 0xd65f03c0};
        for (size_t i = 0; i < 7; i++) /* half of them with SP as their operands */
            words[i] = (uint32_t)seeded_below(&seed, 1ULL << 32) | (i % 2 ? 0x3ff : 0);
        struct rule rule = scan(words, COUNT_OF(words), 0, false);
        assert_true(rule.kind == RULE_NONE || (rule.cfa_offset >= 0 && rule.return_slot <= 0));
    }
}

/* Where HotSpot's interpreter has its caller's SP just before each instruction, or -1. */
static void check_sender_sp(const uint32_t *words, const int *expected, size_t count, bool is_entry)
{
    const struct memory code = {START, (const uint8_t *)words, count * 4};
    frameless_spans spans = {0};
    (is_entry ? jvm_aarch64.find_entry_spans
              : jvm_aarch64.find_return_spans)(&code, START, START + code.size, &spans);
    for (size_t i = 0; i < count; i++) {
        int found = -1;
        ARRAY_EACH (span, spans)
            if (START + 4 * i >= span->start && START + 4 * i < span->end)
                found = span->exit.has_sp_register ? span->exit.sp_register : SP;
        assert_int_equal(found, expected[i]);
    }
    ARRAY_FREE(spans);
}

TEST(the_interpreter_of_jdk_25_keeps_its_callers_sp_in_a_register)
{
    static const uint32_t entry[] = {
        0xa90c7bfd, /* stp x29, x30, [sp, #192] */
        0x910303fd, /* add x29, sp, #192 */
        0xcb1d0308, /* sub x8, x24, x29 */
        0xd343fd08, /* lsr x8, x8, #3 */
        0xa9026be8, /* stp x8, x26, [sp, #32] */
        0xa90b4fff, /* stp xzr, x19, [sp, #176] */
        0xd503201f, /* nop */
    };
    check_sender_sp(entry, (int[]){19, 19, 19, 19, 19, 19, -1}, COUNT_OF(entry), true);
    static const uint32_t exit[] = {
        0x910003bf, /* mov sp, x29 */
        0xa8c17bfd, /* ldp x29, x30, [sp], #16 */
        0x3900239f, /* strb wzr, [x28, #8] */
        0xaa0903f4, /* mov x20, x9 */
        0x927cee9f, /* and sp, x20, #-16 */
        0xd65f03c0, /* ret */
    };
    check_sender_sp(exit, (int[]){-1, 9, 9, 9, 9, SP}, COUNT_OF(exit), false);
}

RUN_TESTS(cmocka_unit_test(the_interpreter_of_jdk_25_keeps_its_callers_sp_in_a_register),
          cmocka_unit_test(a_signed_frame_is_known_at_every_instruction),
          cmocka_unit_test(a_frame_of_varying_size_counts_from_the_frame_pointer),
          cmocka_unit_test(a_plt_stub_has_no_frame),
          cmocka_unit_test(a_frame_may_hold_the_link_register_alone),
          cmocka_unit_test(no_rule_is_made_up),
          cmocka_unit_test(calls_and_the_signal_trampoline_are_recognized),
          cmocka_unit_test(random_words_give_no_rule_that_points_down_the_stack))
