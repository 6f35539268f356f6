#include "symbolize/vmlinux.h"

#include "compat/text.h"

/* The one mark of the code's place that every architecture has in both. */
#define START_OF_CODE "_stext"

static const void *take_padded(struct cursor *notes, uint32_t size)
{
    return cursor_take(notes, ((size_t)size + 3) & ~(size_t)3);
}

void vmlinux_read_build_id(struct cursor notes, char id[BUILD_ID_TEXT_SIZE])
{
    while (notes.left && !notes.failed) {
        uint32_t name_size = cursor_u32(&notes);
        uint32_t size = cursor_u32(&notes);
        uint32_t type = cursor_u32(&notes);
        const void *name = take_padded(&notes, name_size);
        const void *bytes = take_padded(&notes, size);
        if (name && bytes && type == NT_GNU_BUILD_ID && size <= MAX_BUILD_ID_BYTES &&
            name_size == sizeof ELF_NOTE_GNU && memcmp(name, ELF_NOTE_GNU, name_size) == 0) {
            text_hex(id, bytes, size);
            return;
        }
    }
}

static uint64_t linked_start(const struct elf_file *vmlinux)
{
    struct elf_section table;
    GElf_Sym symbol;
    if (!elf_file_find_section(vmlinux, ".symtab", &table))
        return 0;
    Elf_Data *symbols = elf_getdata(table.handle, NULL);
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(vmlinux->elf, table.header.sh_link, symbol.st_name);
        if (name && strcmp(name, START_OF_CODE) == 0)
            return symbol.st_value;
    }
    return 0;
}

bool vmlinux_find_bias(const struct elf_file *vmlinux, const char *kallsyms, uint64_t *bias)
{
    const char *line = kallsyms ? strstr(kallsyms, " " START_OF_CODE "\n") : NULL;
    if (!line)
        return false;
    while (line > kallsyms && line[-1] != '\n')
        line--;
    uint64_t running = strtoull(line, NULL, 16);
    uint64_t linked = linked_start(vmlinux);
    *bias = running - linked;
    return running && linked;
}
