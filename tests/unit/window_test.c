#include "agent/window/window.h"
#include "tests/unit/unit.h"

enum {
    STACKS = 300,
    DEEPEST = 700, /* more than are hashed at once */
    LABEL_SETS = 3,
};

/* Few distinct frames, so that stacks share outer parts and repeat frames. */
static size_t make_stack(uint64_t number, struct frame *frames)
{
    uint64_t seed = number * DEEPEST * 2;
    size_t count = 1 + seeded_below(&seed, DEEPEST);
    frames[0] = (struct frame){number, FILE_KERNEL};
    for (size_t i = 1; i < count; i++)
        frames[i] =
            (struct frame){seeded_below(&seed, 2), FIRST_MODULE + (uint32_t)seeded_below(&seed, 2)};
    return count;
}

TEST(stacks_come_back_with_their_frames_and_sums)
{
    static struct frame frames[DEEPEST], read_back[DEEPEST];
    static uint64_t weights[STACKS][LABEL_SETS];
    struct window window = {0};
    uint64_t seed = 1;
    size_t distinct = 0;
    for (int i = 0; i < 3000; i++) {
        uint64_t number = seeded_below(&seed, STACKS), weight = 1 + seeded_below(&seed, 1000);
        uint32_t label_set = (uint32_t)seeded_below(&seed, LABEL_SETS);
        size_t count = make_stack(number, frames), inner = seeded_below(&seed, count);
        uint32_t outer = window_extend(&window, ROOT_NODE, frames + inner, count - inner);
        window_add(&window,
                   (struct stack_key){window_extend(&window, outer, frames, inner), label_set}, 1,
                   weight);
        distinct += !weights[number][label_set];
        weights[number][label_set] += weight;
    }
    assert_int_equal(window.counts.count, distinct);
    assert_int_equal(window.tally.kept, 3000);
    ARRAY_EACH (sum, window.counts) {
        size_t count = window_frames(&window, sum->key.node, read_back);
        assert_int_equal(sum->weight, weights[read_back->address][sum->key.label_set]);
        assert_int_equal(count, make_stack(read_back->address, frames));
        for (size_t i = 0; i < count; i++)
            assert_true(read_back[i].address == frames[i].address &&
                        read_back[i].file == frames[i].file);
    }
    window_free(&window);
}

TEST(the_tally_tells_whole_from_inferred_cut_and_lost)
{
    struct window window = {0};
    uint32_t node = window_marker(&window, FILE_KERNEL);
    window_add(&window, (struct stack_key){node, 0, STACK_WHOLE}, 1, 0);
    window_add(&window, (struct stack_key){node, 0, STACK_INFERRED}, 2, 0);
    window_add(&window, (struct stack_key){node, 0, STACK_INFERRED_IN_PART}, 4, 0);
    window_add(&window, (struct stack_key){node, 0, STACK_MAYBE_IDLE}, 8, 0);
    window_add(&window, (struct stack_key){NO_NODE, 0, STACK_WHOLE}, 16, 0);
    assert_int_equal(window.counts.count, 4);
    assert_int_equal(window.tally.kept, 7);
    assert_int_equal(window.tally.whole, 3);
    assert_int_equal(window.tally.inferred, 2);
    assert_int_equal(window.tally.lost[LOSS_WINDOW_FULL], 16);
    window_free(&window);
}

TEST(a_task_gets_new_labels_after_a_rename_and_in_a_new_window)
{
    struct process process = {.pid = 7, .name = "before"};
    struct task task = {.tid = 7, .process = &process};
    struct window first = {0}, second = {0};
    uint32_t before = window_label_set_of(&first, 1, &task);
    strcpy(process.name, "after");
    process.version++;
    uint32_t after = window_label_set_of(&first, 1, &task);
    assert_string_equal(string_table_get(&first.strings, first.label_sets.items[before].comm),
                        "before");
    assert_int_not_equal(after, before);
    uint32_t copy = window_copy_label_set(&second, &first, after);
    assert_string_equal(string_table_get(&second.strings, second.label_sets.items[copy].comm),
                        "after");
    assert_int_equal(window_label_set_of(&second, 2, &task), copy);
    window_free(&first);
    window_free(&second);
}

RUN_TESTS(cmocka_unit_test(stacks_come_back_with_their_frames_and_sums),
          cmocka_unit_test(the_tally_tells_whole_from_inferred_cut_and_lost),
          cmocka_unit_test(a_task_gets_new_labels_after_a_rename_and_in_a_new_window))
