#include "tests/unit/unit.h"

#include "compat/file.h"
#include "symbolize/demangle.h"
#include "symbolize/kallsyms.h"

static bool outranks(const struct address_span *a, const struct address_span *b)
{
    if (a->priority != b->priority)
        return a->priority > b->priority;
    if (a->start != b->start)
        return a->start > b->start;
    return a->end != b->end ? a->end < b->end : a->value < b->value;
}

TEST(flattening_gives_each_address_to_the_best_span)
{
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        struct address_span given[12];
        span_list flat = {0};
        for (uint32_t i = 0; i < COUNT_OF(given); i++) {
            uint64_t start = seeded_below(&seed, 40), size = seeded_below(&seed, 12);
            given[i] =
                (struct address_span){start, start + size, (uint32_t)seeded_below(&seed, 3), i};
            ARRAY_PUSH(flat, given[i]);
        }
        spans_flatten(&flat);
        for (uint64_t address = 0; address < 60; address++) {
            const struct address_span *best = NULL, *found = spans_find(&flat, address);
            for (const struct address_span *span = given; span < given + COUNT_OF(given); span++)
                if (span->start <= address && address < span->end &&
                    (!best || outranks(span, best)))
                    best = span;
            assert_int_equal(found ? found->value : UINT32_MAX, best ? best->value : UINT32_MAX);
        }
        ARRAY_FREE(flat);
    }
}

#define FUNCTIONS 40

/* Function N covers 100 N up to 100 N + 50. */
static void write_table(struct buffer *bytes)
{
    AUTO_TABLE_BUILDER struct table_builder builder = {0};
    for (uint32_t i = FUNCTIONS; i--;) {
        AUTO_FREE char *name = format_string("function_%u", i);
        uint32_t frame = table_add_frame(&builder, table_name_function(&builder, name));
        table_add_piece(&builder, (struct table_piece){100 * i, 100 * i + 50, frame, i});
    }
    AUTO_CLOSE int fd = open_anonymous_file();
    assert_true(table_builder_write(&builder, fd));
    assert_int_equal(lseek(fd, 0, SEEK_SET), 0);
    assert_true(read_all(fd, MIB, bytes));
}

/* Fails on a wrong answer. Returns whether the table gave every answer. */
static bool read_table(const struct buffer *bytes)
{
    struct name_table table;
    if (!name_table_open(&table, bytes->data, bytes->size))
        return false;
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        assert_int_equal(name_table_find(&table, 100 * i + 50).frame, FRAME_NONE);
        struct name_range range = name_table_find(&table, 100 * i + 49);
        const char *name = name_table_text(&table, name_table_frame(&table, range.frame).name);
        AUTO_FREE char *expected = format_string("function_%u", i);
        assert_string_equal(name, table.is_damaged ? "" : expected);
        assert_true(table.is_damaged || range.line == i);
    }
    bool is_whole = !table.is_damaged;
    name_table_close(&table);
    return is_whole;
}

TEST(damage_to_any_byte_of_a_table_is_noticed)
{
    AUTO_BUFFER struct buffer bytes = {0};
    write_table(&bytes);
    assert_true(read_table(&bytes));
    size_t checked = name_table_layout((const void *)bytes.data).checksums;
    for (size_t at = 0; at < checked + checked / NAME_TABLE_BLOCK * 4; at++) {
        bytes.data[at] ^= 0x10;
        assert_false(read_table(&bytes));
        bytes.data[at] ^= 0x10;
    }
    bytes.size--;
    assert_false(read_table(&bytes));
}

static const char *name_at(const struct symbol_list *list, uint64_t address)
{
    const struct address_span *span = spans_find(&list->spans, address);
    return span ? symbol_name(list, &list->symbols.items[span->value]) : "";
}

TEST(kernel_symbols_end_where_their_code_does)
{
    char kallsyms[] = "0000000000001000 A per_cpu_thing\n"
                      "ffffffff81000000 T _stext\n"
                      "ffffffff81000000 t __startup\n"
                      "ffffffff81000100 T vfs_read\n"
                      "ffffffff81000200 T _etext\n"
                      "ffffffffc0001080 t xfs_last\t[xfs]\n"
                      "ffffffffc0001000 t xfs_first\t[xfs]\n"
                      "0000000000000000 t hidden\t[other]\n"
                      "ffffffffc0004000 t bpf_prog_1234\t[bpf]\n"
                      "ffffffffc0005000 d data\t[last]\n";
    char modules[] = "xfs 4096 1 - Live 0xffffffffc0001000 (OE)\n";
    AUTO_SYMBOL_LIST struct symbol_list list = {0};
    kallsyms_parse(kallsyms, modules, &list);
    assert_string_equal(name_at(&list, 0xffffffff810000ff), "__startup");
    assert_string_equal(name_at(&list, 0xffffffff81000100), "vfs_read");
    assert_string_equal(name_at(&list, 0xffffffff81000200), "");
    assert_string_equal(name_at(&list, 0xffffffffc000107f), "xfs_first");
    assert_string_equal(name_at(&list, 0xffffffffc0001fff), "xfs_last");
    assert_string_equal(name_at(&list, 0xffffffffc0002000), "");
    assert_string_equal(name_at(&list, 0xffffffffc0004001), "");
    assert_string_equal(name_at(&list, 1), "");
}

TEST(modules_are_told_apart_by_name_and_address_only)
{
    char first[] = "xfs 4096 1 - Live 0xffffffffc0001000\n";
    char busier[] = "xfs 4096 7 - Live 0xffffffffc0001000\n";
    char reloaded[] = "xfs 4096 1 - Live 0xffffffffc0009000\n";
    uint64_t hash = kallsyms_hash_modules(first);
    assert_int_equal(kallsyms_hash_modules(busier), hash);
    assert_int_not_equal(kallsyms_hash_modules(reloaded), hash);
}

TEST(names_lose_their_mangling_and_clone_suffixes)
{
    static const char *const pairs[][2] = {
        {"main", "main"},
        {"parse.isra.0.cold", "parse"},
        {"parse.lto_priv.2", "parse"},
        {"body._omp_fn.0", "body._omp_fn.0"},
        {"pkg.part.Method", "pkg.part.Method"},
        {"_Znonsense", "_Znonsense"},
#ifdef HAVE_DEMANGLER
        {"_ZN4shop4CartIlE5totalEl.part.0", "shop::Cart<long>::total"},
        {"_Znwm@plt", "operator new@plt"},
#endif
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO_FREE char *readable = demangle(pairs[i][0]);
        assert_string_equal(readable ? readable : pairs[i][0], pairs[i][1]);
    }
}

RUN_TESTS(cmocka_unit_test(flattening_gives_each_address_to_the_best_span),
          cmocka_unit_test(damage_to_any_byte_of_a_table_is_noticed),
          cmocka_unit_test(kernel_symbols_end_where_their_code_does),
          cmocka_unit_test(modules_are_told_apart_by_name_and_address_only),
          cmocka_unit_test(names_lose_their_mangling_and_clone_suffixes))
