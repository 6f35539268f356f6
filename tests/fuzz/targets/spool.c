/* A file in the spool: its name, and its content on the way to each kind of backend. */
#include "tests/fuzz/sample_profile.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/senders.h"
#include "tests/fuzz/stand_ins.h"

static bool ship(int folder, const struct entry *entry, uint8_t mode)
{
    AUTO_BUFFER struct buffer pprof = {0};
    struct sender sender = sender_number(mode);
    take_replies_from(NULL);
    return store_read(folder, entry, &pprof) &&
           sender_deliver(&sender, entry, &pprof) == OUTCOME_TAKEN;
}

static bool run(uint8_t mode, struct cursor *input)
{
    const char *given_name = next_text(input);
    struct cursor content = next_part(input);
    struct entry entry;
    if (strchr(given_name, '/') || !entry_parse(given_name, &entry))
        return false;
    /* No fuzzer would guess the checksum. */
    entry.checksum = entry_for(content.at, content.left, 0, 0).checksum;
    char name[ENTRY_NAME_SIZE];
    entry_name(&entry, name);
    int folder = scratch_folder("spool");
    write_in(folder, name, content);
    entry_list entries = {0};
    store_list(folder, NULL, &entries);
    REQUIRE(entries.count == 1);
    bool is_shipped = ship(folder, entries.items, mode);
    ARRAY_FREE(entries);
    store_trim(folder, (struct store_bounds){KIB, NS_PER_SECOND}, 0, NULL, NULL);
    empty_folder(folder);
    return is_shipped;
}

static void add_seeds(seed_list *seeds)
{
    for (unsigned mode = 0; mode <= SENDER_COUNT; mode++) {
        AUTO_BUFFER struct buffer pprof = {0};
        append_sample_profile(mode == SENDER_COUNT, &pprof);
        struct entry entry = {1700000000 * NS_PER_SECOND, NS_PER_SECOND, 0, "web", mode};
        char name[ENTRY_NAME_SIZE];
        entry_name(&entry, name);
        seed_begin(seeds, (uint8_t)mode);
        seed_text(seeds, name);
        seed_part(seeds, pprof.data, pprof.size);
    }
}

const struct fuzz_target spool_target = {"spool", add_seeds, run};
