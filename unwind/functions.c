#include "unwind/functions.h"

#include <dwarf.h>
#include <gelf.h>

enum {
    MAX_SEGMENTS = 256,
    /* These bound the time of one search. */
    MAX_SYMBOLS = 1 << 18,
    MAX_RELOCATIONS = 1 << 16,
};

/* The file's bytes, at the addresses that they have in the segment which holds .eh_frame_hdr. */
static struct memory find_table(const struct image *image, uint64_t *table)
{
    size_t size;
    const uint8_t *file = (const uint8_t *)elf_rawfile(image->elf, &size);
    GElf_Phdr segment;
    for (int i = 0; file && i < MAX_SEGMENTS && gelf_getphdr(image->elf, i, &segment); i++) {
        *table = segment.p_vaddr;
        if (segment.p_type == PT_GNU_EH_FRAME)
            return (struct memory){segment.p_vaddr - segment.p_offset, file, size};
    }
    return (struct memory){0};
}

static uint64_t offset_at(const struct memory *file, uint64_t address)
{
    uint64_t word = 0;
    memory_read(file, address, sizeof(int32_t), &word);
    return (uint64_t)(int32_t)word;
}

/* The last function that starts at or before an address, and where the next one does. libdw
 * searches the same table, but gives only rows. The layout is in the Linux Standard Base,
 * "Exception Frames". Only the encodings that linkers use are read. */
static struct function_span function_before(const struct image *image, uint64_t address,
                                            uint64_t *next)
{
    const uint32_t usual_header = 1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 |
                                  DW_EH_PE_udata4 << 16 |
                                  (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24;
    uint64_t table = 0;
    const struct memory file = find_table(image, &table);
    if (offset_at(&file, table) != usual_header)
        return (struct function_span){0};
    const uint64_t pairs = table + 12;
    const uint64_t count = (uint32_t)offset_at(&file, table + 8);
    uint64_t low = 0;
    for (uint64_t high = count; high - low > 1;) {
        uint64_t middle = low + (high - low) / 2;
        if (table + offset_at(&file, pairs + 8 * middle) <= address)
            low = middle;
        else
            high = middle;
    }
    uint64_t start = table + offset_at(&file, pairs + 8 * low);
    uint64_t fde_start = table + offset_at(&file, pairs + 8 * low + 4) + 8;
    *next = low + 1 < count ? table + offset_at(&file, pairs + 8 * (low + 1)) : 0;
    if (fde_start + offset_at(&file, fde_start) != start || address < start)
        return (struct function_span){0};
    return (struct function_span){start, start + (uint32_t)offset_at(&file, fde_start + 4)};
}

struct function_span function_with_cfi(const struct image *image, uint64_t address)
{
    uint64_t next;
    struct function_span before = function_before(image, address, &next);
    return address < before.end ? before : (struct function_span){0};
}

struct function_span gap_without_cfi(const struct image *image, uint64_t address)
{
    uint64_t next = 0;
    struct function_span before = function_before(image, address, &next);
    return before.end && address >= before.end && address < next
               ? (struct function_span){before.end, next}
               : (struct function_span){0};
}

static struct function_span search_symbols(Elf *elf, uint64_t address)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        for (int i = 0; i < MAX_SYMBOLS && gelf_getsym(symbols, i, &symbol); i++)
            if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
                address - symbol.st_value < symbol.st_size)
                return (struct function_span){symbol.st_value, symbol.st_value + symbol.st_size};
    }
    return (struct function_span){0};
}

struct function_span function_around(struct image *image, uint64_t address)
{
    struct function_span span = function_with_cfi(image, address);
    image->is_in_libdw = true;
    if (!span.end)
        span = search_symbols(image->elf, address);
    image->is_in_libdw = false;
    return span;
}

static const char *name_of_function(Elf *elf, size_t table_number, int number)
{
    Elf_Scn *table = elf_getscn(elf, table_number);
    GElf_Shdr header;
    GElf_Sym symbol;
    if (!number || !gelf_getshdr(table, &header) ||
        !gelf_getsym(elf_getdata(table, NULL), number, &symbol) ||
        GELF_ST_TYPE(symbol.st_info) == STT_OBJECT)
        return NULL;
    return elf_strptr(elf, header.sh_link, symbol.st_name);
}

static const char *search_relocations(Elf *elf, uint64_t slot)
{
    GElf_Shdr header;
    GElf_Rela relocation;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;
        Elf_Data *relocations = elf_getdata(section, NULL);
        /* From the end, since linkers put the many without a symbol first. */
        int count = (int)MIN(header.sh_size / sizeof relocation, INT32_MAX);
        for (int i = count - 1;
             i >= MAX(count - MAX_RELOCATIONS, 0) && gelf_getrela(relocations, i, &relocation); i--)
            /* A pointer of the program's own may start as one function and be set to another. */
            if (relocation.r_offset == slot && GELF_R_TYPE(relocation.r_info) != R_X86_64_64)
                return name_of_function(elf, header.sh_link, (int)GELF_R_SYM(relocation.r_info));
    }
    return NULL;
}

const char *function_imported_at(struct image *image, uint64_t slot)
{
    image->is_in_libdw = true;
    const char *name = search_relocations(image->elf, slot);
    image->is_in_libdw = false;
    return name;
}

size_t functions_exported_as(struct image *image, const char *name,
                             uint64_t entries[MAX_SYMBOL_VERSIONS])
{
    size_t count = 0;
    GElf_Shdr header;
    GElf_Sym symbol;
    image->is_in_libdw = true;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        for (int i = 0;
             i < MAX_SYMBOLS && count < MAX_SYMBOL_VERSIONS && gelf_getsym(symbols, i, &symbol);
             i++) {
            const char *other = elf_strptr(image->elf, header.sh_link, symbol.st_name);
            if (symbol.st_shndx != SHN_UNDEF && other && strcmp(other, name) == 0)
                entries[count++] = GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC ? CHOSEN_AT_LOAD
                                                                                 : symbol.st_value;
        }
    }
    image->is_in_libdw = false;
    return count;
}
