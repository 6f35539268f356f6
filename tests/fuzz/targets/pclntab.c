/* Go's table of functions and lines, with the inline trees and the `moduledata` that lead to it. */
#include "symbolize/go_lines.h"
#include "tests/fuzz/fuzz.h"

enum {
    TABLE_AT = 0x100000,
    TREES_AT = 0x200000,
    MODULE_AT = 0x300000,
    TEXT_AT = 0x1000,
    MOST_PARTS = 4,
};

static const char section_names[] = "\0" GO_TABLE_SECTION "\0" GO_TREES_SECTION "\0.noptrdata";

static void add_section(struct buffer *file, Elf64_Shdr *header, struct cursor bytes)
{
    header->sh_offset = file->size;
    header->sh_size = bytes.left;
    buffer_append(file, bytes.at, bytes.left);
    buffer_append(file, &(uint64_t){0}, -file->size % 8);
}

/* Each of the input's parts is a section. */
static void make_file(struct cursor *input, struct buffer *file)
{
    Elf64_Shdr sections[] = {
        {0},
        {.sh_type = SHT_STRTAB},
        {1, SHT_PROGBITS, SHF_ALLOC, TABLE_AT},
        {1 + sizeof GO_TABLE_SECTION, SHT_PROGBITS, SHF_ALLOC, TREES_AT},
        {1 + sizeof GO_TABLE_SECTION + sizeof GO_TREES_SECTION, SHT_PROGBITS, SHF_ALLOC, MODULE_AT},
    };
    Elf64_Ehdr header = {{0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         ET_EXEC,
                         .e_shentsize = sizeof *sections,
                         .e_shnum = COUNT_OF(sections),
                         .e_shstrndx = 1};
    buffer_append(file, &header, sizeof header);
    add_section(file, &sections[1], cursor_over(section_names, sizeof section_names));
    for (size_t i = 2; i < COUNT_OF(sections); i++)
        add_section(file, &sections[i], next_part(input));
    header.e_shoff = file->size;
    buffer_append(file, sections, sizeof sections);
    memcpy(file->data, &header, sizeof header);
}

static bool run(uint8_t mode, struct cursor *input)
{
    (void)mode;
    AUTO_BUFFER struct buffer bytes = {0};
    make_file(input, &bytes);
    AUTO_ELF_FILE struct elf_file file = {0};
    struct go_table table;
    REQUIRE(elf_file_open_memory(&file, bytes.data, bytes.size));
    if (!go_table_open(&table, &file))
        return false;
    AUTO_SYMBOL_LIST struct symbol_list symbols = {0};
    AUTO_TABLE_BUILDER struct table_builder builder = {0};
    go_table_add_symbols(&table, &symbols);
    symbol_list_settle(&symbols);
    go_lines_tree_extent(&table);
    span_list parts = {0};
    go_lines_map_parts(&table, &parts);
    for (size_t i = 0; i < MIN(parts.count, MOST_PARTS); i++)
        go_lines_tabulate(&table, parts.items[i].value, &builder);
    ARRAY_FREE(parts);
    return symbols.spans.count && builder.frames.count >= 2;
}

static void put(struct buffer *out, uint64_t value, size_t size)
{
    buffer_append(out, &value, size);
}

/* One function of 16 bytes, whose second half is an inlined call. */
static void add_function(struct buffer *out, enum go_format format)
{
    const size_t size = format == GO_1_16 ? 8 : 4;
    const uint64_t start = format == GO_1_16 ? TEXT_AT : 0;
    put(out, start, size);
    put(out, 4 * size, size);
    put(out, start + 16, size);
    put(out, 0, size);
    put(out, start, size);
    const uint32_t fields[] = {0, 0, 0, 0, 1, 4, 3, 0, 7};
    buffer_append(out, fields, sizeof fields - (format == GO_1_20 ? 0 : 4));
    buffer_append(out, (const uint32_t[]){4 << 24, 0, 0, 9}, 16);
    buffer_append(out, (const uint64_t[3]){0}, 3 * size);
    put(out, format == GO_1_16 ? TREES_AT : 0, size);
}

static void add_seed(seed_list *seeds, enum go_format format, bool has_module)
{
    static const uint32_t magics[] = {0xfffffffa, 0xfffffff0, 0xfffffff1};
    static const struct lists {
        char names[16];
        uint32_t units[2];
        char files[8];
        uint8_t values[16];
    } lists = {"main.f\0main.g", {0}, "a.go", {0, 2, 16, 0, 20, 8, 2, 8, 0, 0, 8, 2, 8}};
    const uint64_t first = format == GO_1_16 ? 64 : 72;
    AUTO_BUFFER struct buffer table = {0};
    put(&table, magics[format] | UINT64_C(0x0801) << 48, 8);
    buffer_append(&table, (const uint64_t[]){1, 1, TEXT_AT}, first - 48);
    const size_t offsets[] = {0, offsetof(struct lists, units), offsetof(struct lists, files),
                              offsetof(struct lists, values), sizeof lists};
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        put(&table, first + offsets[i], 8);
    buffer_append(&table, &lists, sizeof lists);
    add_function(&table, format);
    const uint32_t trees[2][5] = {{0, 0, 0, 7, 2}, {0, 7, 2, 3}};
    const uint64_t module[40] = {TABLE_AT, TABLE_AT + first, [22] = TEXT_AT, [39] = TREES_AT};
    seed_begin(seeds, 0);
    seed_part(seeds, table.data, table.size);
    seed_part(seeds, trees[format == GO_1_20], sizeof *trees);
    seed_part(seeds, module, has_module ? sizeof module : 0);
}

static void add_seeds(seed_list *seeds)
{
    for (enum go_format format = GO_1_16; format <= GO_1_20; format++) {
        add_seed(seeds, format, false);
        add_seed(seeds, format, true);
    }
}

const struct fuzz_target pclntab_target = {"pclntab", add_seeds, run};
