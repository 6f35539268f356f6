#include "runtimes/symbols.h"

#include <gelf.h>

struct symbol_search {
    const struct runtime_file *file;
    const char *const *names;
    struct runtime_symbol *symbols;
    size_t count, missing;
};

static void search_table(struct symbol_search *search, Elf_Scn *section, size_t strings)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (int at = 0; search->missing && data && gelf_getsym(data, at, &symbol); at++) {
        const char *name = elf_strptr(search->file->image->elf, strings, symbol.st_name);
        if (!name || symbol.st_shndx == SHN_UNDEF || !symbol.st_value)
            continue;
        for (size_t i = 0; i < search->count; i++) {
            if (!search->symbols[i].address && strcmp(name, search->names[i]) == 0) {
                search->symbols[i] =
                    (struct runtime_symbol){symbol.st_value + search->file->bias, symbol.st_size};
                search->missing--;
            }
        }
    }
}

void runtime_find_symbols(const struct runtime_file *file, const char *const *names, size_t count,
                          struct runtime_symbol *symbols)
{
    static const uint32_t tables[] = {SHT_DYNSYM, SHT_SYMTAB};
    struct symbol_search search = {file, names, symbols, count, count};
    memset(symbols, 0, count * sizeof *symbols);
    GElf_Shdr header;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (Elf_Scn *at = NULL; search.missing && (at = elf_nextscn(file->image->elf, at));)
            if (gelf_getshdr(at, &header) && header.sh_type == tables[i])
                search_table(&search, at, header.sh_link);
}
