#include "tests/unit/unit.h"

#include <stdio.h>

#include "compat/cursor.h"
#include "compat/sort.h"
#include "compat/string_table.h"
#include "compat/text.h"

TEST(index_agrees_with_a_plain_array_under_collisions)
{
    enum {
        IDS = 500
    };
    bool present[IDS] = {0};
    struct index index = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 20000; step++) {
        uint32_t id = (uint32_t)seeded_below(&seed, IDS);
        uint64_t hash = UINT32_MAX - 20 + id % 41; /* runs wrap around the table's end */
        int found = 0;
        INDEX_EACH_MATCH (match, &index, hash)
            found += match.id == id;
        assert_int_equal(found, present[id]);
        (present[id] ? index_remove : index_insert)(&index, hash, id);
        present[id] = !present[id];
    }
    index_free(&index);
}

TEST(strings_keep_their_number_and_place)
{
    struct string_table table = {0};
    assert_int_equal(string_table_add(&table, ""), 0);
    const char *first = string_table_get(&table, string_table_add(&table, "name 1"));
    for (int round = 0; round < 2; round++) {
        for (int i = 1; i < 5000; i++) {
            char text[32];
            snprintf(text, sizeof text, "name %d", i);
            assert_int_equal(string_table_add(&table, text), i);
        }
    }
    assert_ptr_equal(string_table_get(&table, 1), first);
    string_table_free(&table);
}

TEST(cursor_stays_failed_after_the_end)
{
    struct cursor cursor = cursor_over("abcde", 5);
    assert_int_equal(cursor_u8(&cursor), 'a');
    assert_string_equal(cursor_string(&cursor), "");
    assert_true(cursor.failed);
    assert_int_equal(cursor_u8(&cursor), 0);
}

TEST(bad_bytes_and_controls_are_replaced)
{
    char cut[] = "caf\xc3\xa9 \xe5 \xed\xa0\x80 \xc0\xaf \xf0\x9f\x94\xa5\n";
    text_make_utf8(cut);
    assert_string_equal(cut, "caf\xc3\xa9 ? ??? ?? \xf0\x9f\x94\xa5\n");
    char steering[] = "a\033[2J\n\xc2\x9b\xc2\xa9";
    text_make_printable(steering);
    assert_string_equal(steering, "a?[2J???\xc2\xa9");
}

static int compare_high_bytes(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a >> 16, *(const uint32_t *)b >> 16);
}

TEST(sorting_agrees_with_qsort_however_far_items_move)
{
    for (uint32_t spread = 1; spread <= 4096; spread *= 2) {
        uint32_t ours[1000], theirs[COUNT_OF(ours)], sum = 0;
        for (uint32_t i = 0; i < COUNT_OF(ours); i++)
            ours[i] = theirs[i] = (uint32_t)(i + hash_pair(i, spread) % spread) << 16 | i;
        sort_items(ours, COUNT_OF(ours), sizeof *ours, compare_high_bytes);
        qsort(theirs, COUNT_OF(theirs), sizeof *theirs, compare_high_bytes);
        for (size_t i = 0; i < COUNT_OF(ours); i++) {
            assert_int_equal(ours[i] >> 16, theirs[i] >> 16);
            sum += ours[i] - theirs[i];
        }
        assert_int_equal(sum, 0);
    }
}

TEST(a_bound_holds_for_a_value_that_changes_as_it_is_read)
{
    int rising = 5, falling = 5;
    assert_int_equal(MIN(rising += 4, 10), 9);
    assert_int_equal(MAX(falling -= 4, 0), 1);
}

RUN_TESTS(cmocka_unit_test(a_bound_holds_for_a_value_that_changes_as_it_is_read),
          cmocka_unit_test(sorting_agrees_with_qsort_however_far_items_move),
          cmocka_unit_test(index_agrees_with_a_plain_array_under_collisions),
          cmocka_unit_test(strings_keep_their_number_and_place),
          cmocka_unit_test(cursor_stays_failed_after_the_end),
          cmocka_unit_test(bad_bytes_and_controls_are_replaced))
