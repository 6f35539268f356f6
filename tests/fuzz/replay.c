/* replay REGRESSIONS [TARGET]: gives each target its seeds, seeded mutations of those, and the
 * inputs under REGRESSIONS/TARGET that once found a fault. It needs no libFuzzer. */
#include <fcntl.h>
#include <stdio.h>

#include "compat/file.h"
#include "compat/hash.h"
#include "tests/fuzz/fuzz.h"

enum {
    MUTATIONS = 400,
    MOST_CHANGES = 8,
};

static void run_mutation(const struct fuzz_target *target, const struct buffer *seed,
                         uint64_t number)
{
    static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff};
    AUTO_FREE uint8_t *bytes = memcpy(allocate(seed->size, 1), seed->data, seed->size);
    for (uint64_t i = 0; i <= number % MOST_CHANGES; i++) {
        uint64_t dice = hash_pair(number, i);
        bytes[(dice >> 16) % seed->size] =
            dice & 0x100 ? edges[dice % sizeof edges] : (uint8_t)dice;
    }
    bool is_cut = number % 10 == 0;
    fuzz_run(target, bytes, is_cut ? hash_pair(number, 0) % seed->size : seed->size);
}

static size_t run_regressions(const struct fuzz_target *target, int all)
{
    AUTO_CLOSE int folder = openat(all, target->name, O_RDONLY | O_DIRECTORY);
    DIR *listing = list_folder(folder);
    size_t count = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_name[0] == '.')
            continue;
        AUTO_BUFFER struct buffer input = {0};
        REQUIRE(read_file(folder, entry->d_name, MIB, &input));
        fuzz_run(target, input.data, input.size);
        count++;
    }
    if (listing)
        closedir(listing);
    return count;
}

static bool replay(const struct fuzz_target *target, int regressions)
{
    printf("%s: ", target->name);
    fflush(stdout);
    seed_list seeds = {0};
    target->add_seeds(&seeds);
    REQUIRE(seeds.count > 0);
    bool is_reached = true;
    for (size_t i = 0; i < seeds.count; i++) {
        if (!fuzz_run(target, seeds.items[i].data, seeds.items[i].size)) {
            printf("SEED %zu DOES NOT GET THROUGH THE PARSER; ", i);
            is_reached = false;
        }
    }
    for (uint64_t number = 0; number < MUTATIONS; number++)
        run_mutation(target, &seeds.items[hash_mix(1, number) % seeds.count], number);
    size_t regression_count = run_regressions(target, regressions);
    printf("%zu seeds, %d mutations, %zu regressions\n", seeds.count, MUTATIONS, regression_count);
    seeds_free(&seeds);
    return is_reached;
}

int main(int argc, char **argv)
{
    AUTO_CLOSE int regressions = argc > 1 ? open(argv[1], O_RDONLY | O_DIRECTORY) : -1;
    REQUIRE(regressions >= 0);
    bool is_sound = true;
    for (const struct fuzz_target *const *target = fuzz_targets; *target; target++)
        if (argc < 3 || strcmp(argv[2], (*target)->name) == 0)
            is_sound &= replay(*target, regressions);
    return !is_sound;
}
