/* Stubs come in no dependable order, so each is decoded: it jumps through a slot of the global
 * offset table, and the relocation of that slot names the target. */
#include "symbolize/plt.h"

#include "compat/text.h"

#define MAX_STUB_SIZE 16

struct stub {
    uint64_t slot, start, end;
};

typedef ARRAY(struct stub) stub_list;

/* [endbr] [mov $index, %r11d] [bnd] jmp *SLOT. Returns 0 for anything else. */
static uint64_t x86_slot(const struct elf_file *file, struct cursor code, uint64_t address,
                         uint64_t got)
{
    const uint8_t *start = code.at;
    if (code.left > 4 && memcmp(code.at, "\xf3\x0f\x1e", 3) == 0)
        cursor_take(&code, 4);
    if (code.left > 6 && memcmp(code.at, "\x41\xbb", 2) == 0)
        cursor_take(&code, 6);
    if (code.left && *code.at == 0xf2)
        cursor_take(&code, 1);
    uint16_t opcode = cursor_u16(&code);
    uint64_t operand = (uint64_t)(int32_t)cursor_u32(&code);
    if (code.failed)
        return 0;
    if (file->header.e_machine == EM_X86_64)
        return opcode == 0x25ff ? address + (size_t)(code.at - start) + operand : 0;
    return (uint32_t)(opcode == 0x25ff ? operand : opcode == 0xa3ff ? got + operand : 0);
}

/* adrp x16, PAGE; ldr x17, [x16, OFFSET] */
static uint64_t aarch64_slot(struct cursor code, uint64_t address)
{
    uint32_t adrp = cursor_u32(&code), ldr = cursor_u32(&code);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;
    uint32_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    int64_t distance = (int64_t)(int32_t)(pages << 11) * 2;
    return (address & ~UINT64_C(0xfff)) + (uint64_t)distance + (ldr >> 10 & 0xfff) * 8;
}

static void find_stubs(const struct elf_file *file, const struct elf_section *section,
                       stub_list *stubs)
{
    struct elf_section got;
    bool has_got =
        elf_file_find_section(file, ".got.plt", &got) || elf_file_find_section(file, ".got", &got);
    bool is_arm = file->header.e_machine == EM_AARCH64;
    struct cursor code = elf_section_bytes(section);
    uint64_t base = section->header.sh_addr;
    size_t first = stubs->count;
    for (size_t offset = 0; offset < code.left; offset += is_arm ? 4 : 8) {
        struct cursor at = cursor_from(code, offset);
        uint64_t start = base + offset;
        uint64_t slot = is_arm ? aarch64_slot(at, start)
                               : x86_slot(file, at, start, has_got ? got.header.sh_addr : 0);
        if (!slot)
            continue;
        if (stubs->count > first && stubs->items[stubs->count - 1].end > start)
            stubs->items[stubs->count - 1].end = start;
        ARRAY_PUSH(*stubs, (struct stub){slot, start, start + MIN(MAX_STUB_SIZE, at.left)});
    }
}

static int compare_slots(const void *left, const void *right)
{
    return COMPARE(((const struct stub *)left)->slot, ((const struct stub *)right)->slot);
}

/* The shortest of the list's names for the resolver of an indirect function. */
static const char *resolver_name(struct symbol_list *list, uint64_t address)
{
    const char *best = NULL;
    ARRAY_EACH (symbol, list->symbols)
        if (symbol->start == address && (!best || strlen(symbol_name(list, symbol)) < strlen(best)))
            best = symbol_name(list, symbol);
    return best;
}

static const char *target_name(const struct elf_file *file, const struct elf_section *relocations,
                               const GElf_Rela *relocation, struct symbol_list *list)
{
    if (!GELF_R_SYM(relocation->r_info))
        return resolver_name(list, (uint64_t)relocation->r_addend);
    Elf_Scn *table = elf_getscn(file->elf, relocations->header.sh_link);
    GElf_Shdr header;
    GElf_Sym symbol;
    if (!gelf_getshdr(table, &header) ||
        !gelf_getsym(elf_getdata(table, NULL), (int)GELF_R_SYM(relocation->r_info), &symbol))
        return NULL;
    return elf_strptr(file->elf, header.sh_link, symbol.st_name);
}

static bool read_relocation(const struct elf_section *section, int position, GElf_Rela *relocation)
{
    Elf_Data *data = elf_getdata(section->handle, NULL);
    if (section->header.sh_type == SHT_RELA)
        return gelf_getrela(data, position, relocation);
    GElf_Rel plain;
    if (section->header.sh_type != SHT_REL || !gelf_getrel(data, position, &plain))
        return false;
    *relocation = (GElf_Rela){plain.r_offset, plain.r_info};
    return true;
}

static void name_stubs(const struct elf_file *file, const struct elf_section *section,
                       const stub_list *stubs, struct symbol_list *list)
{
    GElf_Rela relocation;
    for (int i = 0; read_relocation(section, i, &relocation); i++) {
        const struct stub *stub = bsearch(&(struct stub){relocation.r_offset}, stubs->items,
                                          stubs->count, sizeof *stub, compare_slots);
        const char *target = stub ? target_name(file, section, &relocation, list) : NULL;
        if (!target)
            continue;
        AUTO_FREE char *name = copy_string(target); /* the list's own names move as it grows */
        symbol_list_add(list, (struct symbol){stub->start, stub->end, .binding = STB_GLOBAL}, name,
                        strlen(name), PLT_SUFFIX);
    }
}

void plt_add_symbols(const struct elf_file *file, struct symbol_list *list)
{
    stub_list stubs = {0};
    ELF_EACH_SECTION (section, file) {
        if (text_after(section.name, ".plt") || strcmp(section.name, ".iplt") == 0)
            find_stubs(file, &section, &stubs);
    }
    ARRAY_SORT(stubs, compare_slots);
    ELF_EACH_SECTION (section, file) {
        if (stubs.count && section.header.sh_flags & SHF_ALLOC)
            name_stubs(file, &section, &stubs, list);
    }
    ARRAY_FREE(stubs);
}
