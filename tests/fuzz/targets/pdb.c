/* .NET's metadata, and the sequence points of a portable PDB. */
#include "runtimes/dotnet/pdb.h"

#include "tests/fuzz/fuzz.h"

static bool run(uint8_t mode, struct cursor *input)
{
    const struct cursor file = next_part(input);
    struct metadata pdb = {.bytes = {0, file.at, file.left}};
    if (!metadata_open(&pdb, 0))
        return false;
    uint32_t columns[MAX_COLUMNS];
    metadata_row(&pdb, TABLE_NESTED_CLASS, metadata_search(&pdb, TABLE_NESTED_CLASS, 0, mode),
                 columns);
    char name[16];
    const uint32_t first = pdb_method_start(&pdb, 1, name, sizeof name);
    REQUIRE(strnlen(name, sizeof name) < sizeof name);
    return pdb_line_at(&pdb, 1, mode) == 6 && first == 7 && strcmp(name, "a/b.cs") == 0;
}

static void add_seeds(seed_list *seeds)
{
    static const char file[] =
        "BSJB\1\0\1\0\0\0\0\0\4\0\0\0v1\0\0\0\0\2\0"
        "\x34\0\0\0\x2c\0\0\0#~\0\0"
        "\x60\0\0\0\x20\0\0\0#Blob\0\0\0"
        /* One document, and one method in it. */
        "\0\0\0\0\2\0\0\1\0\0\0\0\0\0\3\0\0\0\0\0\0\0\0\0\1\0\0\0\1\0\0\0"
        "\x08\0\0\0\0\0\0\0\1\0\x0c\0"
        /* The parts of a name, the name, and points at line 7, at none and at line 6. */
        "\0\1a\4b.cs\3/\1\3"
        "\x0e\0\0\0\1\7\1\2\0\0\2\0\1\x7f\0";
    seed_begin(seeds, 4);
    seed_part(seeds, file, sizeof file - 1);
}

const struct fuzz_target pdb_target = {"pdb", add_seeds, run};
