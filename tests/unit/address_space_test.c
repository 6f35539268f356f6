#include "tests/unit/unit.h"

#include "agent/tracking/address_space.h"

TEST(mappings_agree_with_a_table_of_pages)
{
    enum {
        PAGES = 64
    };
    uint64_t offsets[PAGES] = {0}; /* 0 where nothing is mapped */
    struct address_space *space = address_space_create(true);
    uint64_t seed = 1;
    for (uint64_t step = 1; step < 3000; step++) {
        uint64_t start = seeded_below(&seed, PAGES);
        uint64_t end = start + 1 + seeded_below(&seed, MIN(PAGES - start, 9));
        bool replaces = seeded_below(&seed, 2);
        struct address_space *sharer = address_space_share(space);
        size_t shared_count = sharer->mappings.count;
        space = address_space_unshare(space);
        struct mapping_detail detail = {.origin.base = step};
        (replaces ? address_space_map : address_space_fill)(
            space, (struct mapping){start, end, step * 1000, .detail = step % 2 ? &detail : NULL});
        assert_int_equal(sharer->mappings.count, shared_count);
        address_space_release(sharer);
        for (uint64_t page = 0; page < PAGES; page++) {
            if (page >= start && page < end && (replaces || !offsets[page]))
                offsets[page] = step * 1000 + page - start;
            const struct mapping *found = address_space_find(space, page);
            assert_int_equal(found ? found->offset + page - found->start : 0, offsets[page]);
            const uint64_t mapped_in = offsets[page] / 1000;
            assert_int_equal(found ? mapping_origin(found).base : 0, mapped_in % 2 ? mapped_in : 0);
            if (found && found->detail) {
                assert_int_equal(found->detail->code.start, found->start);
                assert_int_equal(found->detail->code.end, found->end);
            }
            assert_ptr_equal(address_space_first_in(space, page, page + 1), found);
        }
        if (step % 20 == 0) {
            address_space_release(space);
            space = address_space_create(true);
            memset(offsets, 0, sizeof offsets);
        }
    }
    address_space_release(space);
}

RUN_TESTS(cmocka_unit_test(mappings_agree_with_a_table_of_pages))
