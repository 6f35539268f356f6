#include "symbolize/dwarf_file.h"

#include <dwarf.h>
#include <errno.h>

#include "compat/text.h"
#include "symbolize/dwarf_scopes.h"
#include "symbolize/memory_cap.h"

/* Only the parts of .debug_info that hold sampled addresses are read. */
#define LEAST_PART_SIZE (32 * KIB)
#define MOST_PART_SIZE (256 * KIB)
#define WANTED_PARTS 128
/* libdw keeps what it has parsed until it is closed. */
#define MAX_HELD (12 * MIB)
#define HELD_PER_UNIT (8 * KIB)
#define HELD_PER_ROW 64

static bool is_needed(const char *kind)
{
    static const char *const needed[] = {"info", "abbrev", "str",     "line",
                                         "addr", "ranges", "rnglists"};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (text_after(kind, needed[i]))
            return true;
    return false;
}

/* libdw would inflate every section, and take one that it has no memory for as absent. */
static void prepare_section(struct elf_section *section)
{
    const char *old_style = text_after(section->name, ".zdebug_");
    const char *kind = old_style ? old_style : text_after(section->name, ".debug_");
    if (!kind || !(old_style || section->header.sh_flags & SHF_COMPRESSED))
        return;
    if (!is_needed(kind)) {
        section->header.sh_type = SHT_NOBITS;
        gelf_update_shdr(section->handle, &section->header);
        return;
    }
    errno = 0;
    int result =
        old_style ? elf_compress_gnu(section->handle, 0, 0) : elf_compress(section->handle, 0, 0);
    if (result < 0 && errno == ENOMEM)
        out_of_memory();
    memory_cap_note_read(section->header.sh_size);
}

Dwarf *dwarf_open_for_naming(const struct elf_file *file)
{
    ELF_EACH_SECTION (section, file) {
        prepare_section(&section);
    }
    Dwarf *dwarf = file->elf ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
    if (dwarf)
        dwarf_new_oom_handler(dwarf, out_of_memory);
    return dwarf;
}

static void find_code(struct dwarf_file *file)
{
    file->code_start = UINT64_MAX;
    ELF_EACH_SECTION (section, file->file) {
        if (section.header.sh_flags & SHF_EXECINSTR) {
            uint64_t end = section.header.sh_addr + section.header.sh_size;
            file->code_start = MIN(file->code_start, section.header.sh_addr);
            file->code_end = MAX(file->code_end, end);
        }
    }
}

void dwarf_file_add_span(const struct dwarf_file *file, struct address_span span, span_list *spans)
{
    if (span.start < file->code_start || span.start >= span.end || span.end > file->code_end)
        return;
    span.start += file->bias;
    span.end += file->bias;
    ARRAY_PUSH(*spans, span);
}

static bool list_units(struct dwarf_file *file)
{
    dwarf_end(file->dwarf);
    file->held = 0;
    file->units.count = 0;
    file->dwarf = dwarf_open_for_naming(file->file);
    if (!file->dwarf)
        return false;
    if (file->alternate)
        dwarf_setalt(file->dwarf, file->alternate);
    size_t part_size = elf_file_section_bytes(file->file, ".debug_info").left / WANTED_PARTS;
    part_size = MIN(MAX(part_size, LEAST_PART_SIZE), MOST_PART_SIZE);
    size_t header_size;
    for (Dwarf_Off at = 0, next;
         dwarf_nextcu(file->dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0 && next > at;
         at = next) {
        /* Else libdw would visit all earlier units at once, unseen by the memory cap. */
        Dwarf_Die die;
        if (dwarf_offdie(file->dwarf, at + header_size, &die))
            ARRAY_PUSH(file->units,
                       (struct dwarf_unit){at + header_size, (uint32_t)(at / part_size)});
        memory_cap_note_read(2 * MIN(next - at, MEMORY_PER_TOUCH));
    }
    return true;
}

/* Left to itself, libdw would use whatever file it finds at the linked path. */
static bool open_alternate(struct dwarf_file *file)
{
    if (!elf_file_has_section(file->file, ".gnu_debugaltlink"))
        return true;
    return debug_file_find_alternate(file->places, file->program_path, file->file,
                                     &file->alternate_file) &&
           elf_file_map(&file->alternate_file) &&
           (file->alternate = dwarf_open_for_naming(&file->alternate_file));
}

void dwarf_file_open(struct dwarf_file *file)
{
    find_code(file);
    if (elf_file_has_section(file->file, ".debug_info") && open_alternate(file))
        list_units(file);
}

void dwarf_file_close(struct dwarf_file *file)
{
    dwarf_end(file->dwarf);
    dwarf_end(file->alternate);
    elf_file_close(&file->alternate_file);
    ARRAY_FREE(file->units);
    *file = (struct dwarf_file){0};
}

/* Each row holds up to the next, unless it ends a sequence. Values are positions of rows. */
static Dwarf_Lines *read_rows(struct dwarf_file *file, Dwarf_Die *unit, span_list *rows)
{
    Dwarf_Lines *lines;
    size_t count;
    errno = 0;
    if (dwarf_getsrclines(unit, &lines, &count) != 0) {
        if (errno == ENOMEM)
            out_of_memory();
        return NULL;
    }
    file->held += count * HELD_PER_ROW;
    memory_cap_note_read(MEMORY_PER_TOUCH + count * 8);
    for (uint32_t i = 0; i + 1 < count; i++) {
        struct address_span row = {.value = i};
        bool is_end;
        if (dwarf_lineendsequence(dwarf_onesrcline(lines, i), &is_end) == 0 && !is_end &&
            dwarf_lineaddr(dwarf_onesrcline(lines, i), &row.start) == 0 &&
            dwarf_lineaddr(dwarf_onesrcline(lines, i + 1), &row.end) == 0)
            dwarf_file_add_span(file, row, rows);
    }
    return lines;
}

/* The unit's own word, not .debug_aranges, which clang leaves out. Returns false past the last. */
static bool read_unit(struct dwarf_file *file, size_t position, Dwarf_Die *unit, span_list *ranges)
{
    ranges->count = 0;
    if ((file->held > MAX_HELD && !list_units(file)) || position >= file->units.count ||
        !dwarf_offdie(file->dwarf, file->units.items[position].die_offset, unit))
        return false;
    memory_cap_note_read(3 * MEMORY_PER_TOUCH);
    if (dwarf_tag(unit) == DW_TAG_partial_unit || dwarf_tag(unit) == DW_TAG_type_unit ||
        dwarf_srclang(unit) == DW_LANG_Go)
        return true;
    Dwarf_Half version = 0;
    dwarf_cu_info(unit->cu, &version, NULL, NULL, NULL, NULL, NULL, NULL);
    /* Strict DWARF 2 cannot say that a unit's code lies in several places. */
    if (!dwarf_hasattr(unit, DW_AT_ranges) &&
        (version == 2 || !dwarf_hasattr(unit, DW_AT_high_pc))) {
        read_rows(file, unit, ranges);
        return true;
    }
    Dwarf_Addr base;
    struct address_span span = {0};
    for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &span.start, &span.end)) > 0;)
        dwarf_file_add_span(file, span, ranges);
    return true;
}

void dwarf_file_map_parts(struct dwarf_file *file, span_list *parts)
{
    span_list ranges = {0};
    Dwarf_Die unit;
    for (size_t i = 0; read_unit(file, i, &unit, &ranges); i++)
        ARRAY_EACH (range, ranges)
            ARRAY_PUSH(*parts, (struct address_span){range->start, range->end,
                                                     .value = file->units.items[i].part});
    ARRAY_FREE(ranges);
}

void dwarf_file_tabulate(struct dwarf_file *file, uint32_t part, struct table_builder *builder)
{
    struct unit_code code = {0};
    for (size_t i = 0; i < file->units.count && file->units.items[i].part <= part; i++) {
        if (file->units.items[i].part < part || !read_unit(file, i, &code.die, &code.ranges) ||
            !code.ranges.count)
            continue;
        code.rows.count = 0;
        code.lines = read_rows(file, &code.die, &code.rows);
        dwarf_scopes_tabulate(file, &code, builder);
        file->held += HELD_PER_UNIT;
    }
    ARRAY_FREE(code.ranges);
    ARRAY_FREE(code.rows);
}
