#include "symbolize/dynamic_symbols.h"

#define PAGE_MASK (~UINT64_C(0xfff))

struct dynamic_tables {
    uint64_t symbols, strings, hash, gnu_hash;
};

static struct dynamic_tables find_tables(const struct elf_file *file)
{
    struct dynamic_tables at = {0};
    size_t word_size = elf_file_word_size(file);
    struct cursor entries = elf_file_bytes_at(file, elf_file_segment_address(file, PT_DYNAMIC));
    for (uint64_t tag; (tag = cursor_word(&entries, word_size)) != DT_NULL;) {
        uint64_t value = cursor_word(&entries, word_size);
        at.symbols = tag == DT_SYMTAB ? value : at.symbols;
        at.strings = tag == DT_STRTAB ? value : at.strings;
        at.hash = tag == DT_HASH ? value : at.hash;
        at.gnu_hash = tag == DT_GNU_HASH ? value : at.gnu_hash;
    }
    return at;
}

/* In memory, the loader has added its bias. Linkers start the first table on the first page. */
static uint64_t loader_bias(const struct elf_file *file, struct dynamic_tables at)
{
    if (elf_file_bytes_at(file, at.symbols).left)
        return 0;
    uint64_t first = at.gnu_hash ? MIN(at.symbols, at.gnu_hash) : at.symbols;
    first = at.hash ? MIN(first, at.hash) : first;
    return (first & PAGE_MASK) - (elf_file_segment_address(file, PT_LOAD) & PAGE_MASK);
}

/* The last chain ends with the last symbol. */
static uint32_t count_by_gnu_hash(struct cursor table, size_t word_size)
{
    uint32_t bucket_count = cursor_u32(&table), first = cursor_u32(&table), last = 0;
    cursor_take(&table, cursor_u32(&table) * word_size + 4);
    while (bucket_count-- && !table.failed) {
        uint32_t start = cursor_u32(&table);
        last = MAX(last, start);
    }
    cursor_take(&table, (uint64_t)(last - first) * 4);
    while (!table.failed && !(cursor_u32(&table) & 1))
        last++;
    return table.failed ? 0 : last + 1;
}

static Elf64_Sym next_symbol(struct cursor *entries, size_t word_size)
{
    Elf64_Sym wide = {0};
    Elf32_Sym narrow;
    size_t size = word_size == 4 ? sizeof narrow : sizeof wide;
    const void *bytes = cursor_take(entries, size);
    if (bytes)
        memcpy(word_size == 4 ? (void *)&narrow : &wide, bytes, size);
    if (!bytes || word_size != 4)
        return wide;
    return (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                       narrow.st_shndx, narrow.st_value, narrow.st_size};
}

void dynamic_symbols_add(const struct elf_file *file, struct symbol_list *list)
{
    struct dynamic_tables at = find_tables(file);
    uint64_t bias = loader_bias(file, at);
    size_t word_size = elf_file_word_size(file);
    struct cursor entries = elf_file_bytes_at(file, at.symbols - bias);
    struct cursor strings = elf_file_bytes_at(file, at.strings - bias);
    struct cursor chain_count = cursor_from(elf_file_bytes_at(file, at.hash - bias), 4);
    uint32_t count =
        at.hash ? cursor_u32(&chain_count)
                : count_by_gnu_hash(elf_file_bytes_at(file, at.gnu_hash - bias), word_size);
    Elf64_Sym first = next_symbol(&entries, word_size);
    if (!at.symbols || first.st_name || first.st_value || !strings.left || *strings.at)
        return;
    for (uint32_t i = 1; i < count && !entries.failed; i++) {
        Elf64_Sym entry = next_symbol(&entries, word_size);
        struct cursor text = cursor_from(strings, entry.st_name);
        const char *name = cursor_string(&text);
        if (ELF64_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_shndx != SHN_UNDEF)
            symbol_list_add(list,
                            (struct symbol){entry.st_value, entry.st_value + entry.st_size,
                                            .binding = ELF64_ST_BIND(entry.st_info)},
                            name, strlen(name), "");
    }
}
