#include "symbolize/extract.h"

#include "compat/text.h"
#include "symbolize/go_lines.h"
#include "symbolize/memory_cap.h"

#define MAX_SECTIONS 4096
#define MAX_SEGMENTS 16
#define ALIGNMENT 8

struct output_section {
    GElf_Shdr header;
    const void *bytes; /* to copy, or NULL */
};

struct extraction {
    const struct program *program;
    const struct elf_file *source;
    const struct extract_options *options;
    Elf *elf;
    ARRAY(struct output_section) sections; /* from number 1 */
    struct buffer section_names, symbols;
    uint64_t size, go_offset;
};

/* Returns its number. */
static size_t add_section(struct extraction *extraction, const char *name, GElf_Shdr header,
                          const void *bytes)
{
    header.sh_name = (GElf_Word)extraction->section_names.size;
    buffer_append(&extraction->section_names, name, strlen(name) + 1);
    header.sh_offset = extraction->size;
    if (header.sh_type != SHT_NOBITS)
        extraction->size += (header.sh_size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    ARRAY_PUSH(extraction->sections, (struct output_section){header, bytes});
    return extraction->sections.count;
}

/* As stored, so what is compressed stays so. */
static const void *stored_bytes(const struct elf_section *section)
{
    const Elf_Data *data = elf_rawdata(section->handle, NULL);
    return data && data->d_size == section->header.sh_size ? data->d_buf : NULL;
}

static const void *loaded_bytes(const struct extraction *extraction,
                                const struct elf_section *section)
{
    if (section->header.sh_type == SHT_NOTE && strstr(section->name, "build-id"))
        return stored_bytes(section);
    struct elf_section same;
    bool is_wanted = extraction->options->with_code &&
                     elf_file_find_section(&extraction->program->file, section->name, &same) &&
                     same.header.sh_type == SHT_PROGBITS &&
                     same.header.sh_size == section->header.sh_size;
    return is_wanted ? stored_bytes(&same) : NULL;
}

static bool is_debug_section(const char *name)
{
    /* That one holds scripts for gdb to run. */
    return (text_after(name, ".debug_") && strcmp(name, ".debug_gdb_scripts") != 0) ||
           text_after(name, ".zdebug_") || strcmp(name, ".gnu_debugaltlink") == 0;
}

/* Readers place symbols by the headers of loaded sections, so those stay, without contents. */
static void copy_sections(struct extraction *extraction)
{
    ELF_EACH_SECTION (section, extraction->source) {
        GElf_Shdr header = section.header;
        bool is_loaded = header.sh_flags & SHF_ALLOC;
        bool is_detail = extraction->options->with_details && is_debug_section(section.name);
        bool is_note = header.sh_type == SHT_NOTE && strstr(section.name, "build-id");
        if (!(is_loaded || is_detail || is_note) || strstr(section.name, GO_TABLE_SECTION) ||
            extraction->sections.count == MAX_SECTIONS)
            continue;
        const void *bytes = is_loaded ? loaded_bytes(extraction, &section) : stored_bytes(&section);
        header.sh_type = !bytes ? SHT_NOBITS : is_note ? SHT_NOTE : SHT_PROGBITS;
        header.sh_flags &= ~(GElf_Xword)(SHF_INFO_LINK | SHF_LINK_ORDER);
        header.sh_link = header.sh_info = 0;
        add_section(extraction, section.name, header, bytes);
    }
}

/* Not marked as loaded, or debuginfod would take the file for a program. */
static void copy_go_data(struct extraction *extraction, const char *name, uint64_t address,
                         uint64_t size)
{
    struct cursor bytes = elf_file_bytes_at(extraction->program->go.file, address);
    GElf_Shdr header = {.sh_type = SHT_PROGBITS,
                        .sh_addr = address,
                        .sh_size = MIN(size, bytes.left),
                        .sh_addralign = 1};
    if (header.sh_size)
        add_section(extraction, name, header, bytes.at);
}

static void copy_go_table(struct extraction *extraction)
{
    const struct go_table *go = &extraction->program->go;
    if (!extraction->program->has_go || !extraction->options->with_details)
        return;
    extraction->go_offset = extraction->size;
    copy_go_data(extraction, GO_TABLE_SECTION, go->address, go->size);
    struct address_span trees = go_lines_tree_extent(go);
    copy_go_data(extraction, GO_TREES_SECTION, trees.start, trees.end - trees.start);
}

/* Newer releases leave the start of the code out of the table's header. */
static bool complete_go_table(const struct extraction *extraction, int fd)
{
    const struct go_table *go = &extraction->program->go;
    off_t field = (off_t)(extraction->go_offset + 8 + 2 * go->word_size);
    return !extraction->go_offset || go->format == GO_1_16 ||
           pwrite(fd, &go->text, go->word_size, field) == (ssize_t)go->word_size;
}

static uint16_t section_at(struct extraction *extraction, uint64_t address)
{
    ARRAY_EACH (section, extraction->sections)
        if (section->header.sh_flags & SHF_EXECINSTR &&
            address - section->header.sh_addr < section->header.sh_size)
            return (uint16_t)(section - extraction->sections.items + 1);
    return SHN_ABS;
}

/* Files of the other byte order are never opened, so entries are stored as they are in memory. */
static void append_symbol(struct extraction *extraction, Elf64_Sym wide)
{
    Elf32_Sym narrow = {wide.st_name,
                        (Elf32_Addr)wide.st_value,
                        (Elf32_Word)wide.st_size,
                        wide.st_info,
                        wide.st_other,
                        wide.st_shndx};
    if (elf_file_word_size(extraction->source) == 4)
        buffer_append(&extraction->symbols, &narrow, sizeof narrow);
    else
        buffer_append(&extraction->symbols, &wide, sizeof wide);
}

/* One symbol for each span, so that every reader makes the same choice among aliases. */
static bool add_symbols(struct extraction *extraction, struct symbol_list *list)
{
    append_symbol(extraction, (Elf64_Sym){0});
    size_t entry_size = extraction->symbols.size;
    ARRAY_EACH (span, list->spans)
        if (span->value != SYMBOL_UNNAMED)
            append_symbol(extraction,
                          (Elf64_Sym){.st_name = (Elf64_Word)list->symbols.items[span->value].name,
                                      .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                      .st_shndx = section_at(extraction, span->start),
                                      .st_value = span->start,
                                      .st_size = span->end - span->start});
    if (extraction->symbols.size == entry_size)
        return false;
    size_t names = add_section(
        extraction, ".strtab",
        (GElf_Shdr){.sh_type = SHT_STRTAB, .sh_size = list->names.size, .sh_addralign = 1},
        list->names.data);
    add_section(extraction, ".symtab",
                (GElf_Shdr){.sh_type = SHT_SYMTAB,
                            .sh_size = extraction->symbols.size,
                            .sh_link = (GElf_Word)names,
                            .sh_info = 1,
                            .sh_addralign = elf_file_word_size(extraction->source),
                            .sh_entsize = entry_size},
                extraction->symbols.data);
    return true;
}

static void add_section_names(struct extraction *extraction)
{
    static const char name[] = ".shstrtab";
    size_t number = add_section(extraction, name,
                                (GElf_Shdr){.sh_type = SHT_STRTAB,
                                            .sh_size = extraction->section_names.size + sizeof name,
                                            .sh_addralign = 1},
                                NULL);
    extraction->sections.items[number - 1].bytes = extraction->section_names.data;
}

/* Like the sections, without contents. pprof reads the build id only through a segment. */
static size_t list_segments(struct extraction *extraction, GElf_Phdr segments[MAX_SEGMENTS])
{
    size_t count = 0;
    GElf_Phdr segment;
    for (int i = 0; count < MAX_SEGMENTS && gelf_getphdr(extraction->source->elf, i, &segment);
         i++) {
        segment.p_filesz = 0;
        segment.p_offset = segment.p_vaddr % MAX(segment.p_align, 1);
        if (segment.p_type == PT_LOAD || segment.p_type == PT_GNU_EH_FRAME ||
            segment.p_type == PT_TLS)
            segments[count++] = segment;
    }
    ARRAY_EACH (section, extraction->sections) {
        const GElf_Shdr *note = &section->header;
        if (note->sh_type == SHT_NOTE && count < MAX_SEGMENTS)
            segments[count++] =
                (GElf_Phdr){PT_NOTE,       PF_R,          note->sh_offset, note->sh_addr,
                            note->sh_addr, note->sh_size, note->sh_size,   4};
    }
    return count;
}

static bool write_headers(struct extraction *extraction)
{
    GElf_Phdr segments[MAX_SEGMENTS];
    size_t count = list_segments(extraction, segments);
    Elf *elf = extraction->elf;
    GElf_Ehdr header = extraction->source->header;
    header.e_phoff = count ? sizeof(Elf64_Ehdr) : 0;
    header.e_phnum = (GElf_Half)count;
    header.e_shoff = extraction->size;
    header.e_shstrndx = (GElf_Half)extraction->sections.count;
    bool is_good = gelf_newehdr(elf, header.e_ident[EI_CLASS]) && gelf_update_ehdr(elf, &header) &&
                   (!count || gelf_newphdr(elf, count));
    for (size_t i = 0; i < count; i++)
        is_good = is_good && gelf_update_phdr(elf, (int)i, &segments[i]);
    ARRAY_EACH (section, extraction->sections)
        is_good = is_good && gelf_update_shdr(elf_newscn(elf), &section->header);
    elf_flagelf(elf, ELF_C_SET, ELF_F_LAYOUT | ELF_F_PERMISSIVE);
    return is_good && elf_update(elf, ELF_C_WRITE) > 0;
}

/* libelf would write each section in one piece, and so make all of it resident. */
static bool write_contents(const struct output_section *section, int fd)
{
    for (uint64_t done = 0; section->bytes && done < section->header.sh_size;) {
        ssize_t written = pwrite(fd, (const char *)section->bytes + done,
                                 MIN(section->header.sh_size - done, MIB),
                                 (off_t)(section->header.sh_offset + done));
        if (written <= 0)
            return false;
        done += (uint64_t)written;
        memory_cap_note_read((size_t)written);
    }
    return true;
}

static enum extract_result write_file(struct extraction *extraction, int fd)
{
    extraction->size = sizeof(Elf64_Ehdr) + MAX_SEGMENTS * sizeof(Elf64_Phdr);
    buffer_append(&extraction->section_names, "", 1);
    copy_sections(extraction);
    copy_go_table(extraction);
    AUTO_SYMBOL_LIST struct symbol_list list = {0};
    symbol_list_read(&list, extraction->program);
    bool has_dwarf = extraction->options->with_details &&
                     (elf_file_has_section(extraction->source, ".debug_info") ||
                      elf_file_has_section(extraction->source, ".debug_str"));
    if (!add_symbols(extraction, &list) && !has_dwarf)
        return EXTRACT_NOTHING;
    add_section_names(extraction);
    if (extraction->size + (extraction->sections.count + 1) * sizeof(Elf64_Shdr) >
        extraction->options->size_limit)
        return EXTRACT_TOO_LARGE;

    extraction->elf = elf_begin(fd, ELF_C_WRITE, NULL);
    bool is_written = extraction->elf && write_headers(extraction);
    ARRAY_EACH (section, extraction->sections)
        is_written = is_written && write_contents(section, fd);
    return is_written && complete_go_table(extraction, fd) ? EXTRACT_DONE : EXTRACT_FAILED;
}

enum extract_result extract_symbols(const struct program *program,
                                    const struct extract_options *options, int fd)
{
    struct extraction extraction = {program, program_richest_file(program), options};
    /* An image without sections must not take the place of the real file on a server. */
    if (!elf_file_has_sections(extraction.source))
        return EXTRACT_FAILED;
    enum extract_result result = write_file(&extraction, fd);
    elf_end(extraction.elf);
    ARRAY_FREE(extraction.sections);
    buffer_free(&extraction.section_names);
    buffer_free(&extraction.symbols);
    return result;
}
