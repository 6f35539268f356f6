/* libFuzzer's way in. FUZZ_TARGET names the target, and its seeds are written to FUZZ_CORPUS. */
#include <fcntl.h>
#include <stdio.h>

#include "tests/fuzz/scratch.h"

int LLVMFuzzerInitialize(const int *argc, char **const *argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const struct fuzz_target *chosen;

static void write_seeds(const char *path)
{
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY);
    seed_list seeds = {0};
    chosen->add_seeds(&seeds);
    for (size_t i = 0; i < seeds.count; i++) {
        AUTO_FREE char *name = format_string("seed-%zu", i);
        write_in(folder, name, cursor_over(seeds.items[i].data, seeds.items[i].size));
    }
    seeds_free(&seeds);
}

int LLVMFuzzerInitialize(const int *argc, char **const *argv)
{
    (void)argc;
    (void)argv;
    const char *name = getenv("FUZZ_TARGET"), *corpus = getenv("FUZZ_CORPUS");
    for (const struct fuzz_target *const *target = fuzz_targets; name && *target; target++)
        if (strcmp((*target)->name, name) == 0)
            chosen = *target;
    if (!chosen) {
        fputs("set FUZZ_TARGET to the name of a file in tests/fuzz/targets, less its .c\n", stderr);
        exit(2);
    }
    if (corpus)
        write_seeds(corpus);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_run(chosen, bytes, size);
    return 0;
}
