#include "runtimes/symbols.h"

#include <gelf.h>

/* Sizes of functions. Passing over the smaller ones spares reading their names. */
#define LEAST_EXPORTED_MARK 128
#define LEAST_OWN_MARK 1024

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

static const char *section_name(Elf *elf, const GElf_Shdr *header)
{
    size_t names;
    return elf_getshdrstrndx(elf, &names) == 0 ? elf_strptr(elf, names, header->sh_name) : NULL;
}

static uint64_t mark_of(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; name && i < count; i++)
        if (name[0] == names[i][0] && strcmp(name, names[i]) == 0)
            return UINT64_C(1) << i;
    return 0;
}

uint64_t find_marks(Elf *elf, const char *const *names, size_t count)
{
    uint64_t found = 0;
    bool is_program = false;
    GElf_Shdr header;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(elf, at)) && gelf_getshdr(at, &header);) {
        const char *name = section_name(elf, &header);
        found |= mark_of(name, names, count);
        is_program |= name && (strcmp(name, ".interp") == 0 || strcmp(name, ".note.ABI-tag") == 0);
        bool is_exported = header.sh_type == SHT_DYNSYM;
        Elf_Data *data = is_exported || (header.sh_type == SHT_SYMTAB && is_program)
                             ? elf_getdata(at, NULL)
                             : NULL;
        GElf_Sym symbol;
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
            if (symbol.st_size >= (is_exported ? LEAST_EXPORTED_MARK : LEAST_OWN_MARK) ||
                (is_exported && GELF_ST_TYPE(symbol.st_info) == STT_TLS))
                found |= mark_of(elf_strptr(elf, header.sh_link, symbol.st_name), names, count);
    }
    return found;
}

struct memory runtime_find_section(const struct runtime_file *file, const char *name)
{
    Elf *elf = file->image->elf;
    GElf_Shdr header;
    for (Elf_Scn *at = NULL; (at = elf_nextscn(elf, at)) && gelf_getshdr(at, &header);) {
        Elf_Data *data =
            mark_of(section_name(elf, &header), &name, 1) ? elf_getdata(at, NULL) : NULL;
        if (data)
            return (struct memory){header.sh_addr + file->bias, data->d_buf, data->d_size};
    }
    return (struct memory){0};
}

const char *runtime_find_text(const struct runtime_file *file, const char *prefix)
{
    struct memory data = runtime_find_section(file, ".rodata");
    size_t length = strlen(prefix);
    const uint8_t *found = data.bytes ? memmem(data.bytes, data.size, prefix, length) : NULL;
    return found && memchr(found, 0, (size_t)(data.bytes + data.size - found))
               ? (const char *)found + length
               : NULL;
}
