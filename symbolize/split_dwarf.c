#include "symbolize/split_dwarf.h"

#include <dwarf.h>

#include "compat/text.h"

bool split_unit_is_skeleton(Dwarf_Die *unit)
{
    return dwarf_hasattr(unit, DW_AT_dwo_name) || dwarf_hasattr(unit, DW_AT_GNU_dwo_name);
}

void split_unit_close(struct split_unit *split)
{
    dwarf_end(split->dwarf);
    split->dwarf = NULL;
    elf_file_close(&split->file);
}

static void narrow_section(const struct elf_file *file, uint32_t kind, uint32_t offset,
                           uint32_t size)
{
    static const char *const names[] = {[1] = ".debug_info.dwo",
                                        [3] = ".debug_abbrev.dwo",
                                        [6] = ".debug_str_offsets.dwo",
                                        [8] = ".debug_rnglists.dwo"};
    struct elf_section section;
    if (kind >= COUNT_OF(names) || !names[kind] ||
        !elf_file_find_section(file, names[kind], &section))
        return;
    elf_compress(section.handle, 0, 0);
    Elf_Data *data = elf_getdata(section.handle, NULL);
    if (data && (uint64_t)offset + size <= data->d_size) {
        data->d_buf = (char *)data->d_buf + offset;
        data->d_size = size;
    }
}

/* A package (.dwp) joins many .dwo files. Its sections are cut down to one unit's shares, so that
 * libdw, which reads packages only from 0.191, sees that unit's .dwo file. */
static void narrow_package(const struct elf_file *file, uint64_t id)
{
    struct elf_section section;
    if (!elf_file_find_section(file, ".debug_cu_index", &section))
        return;
    elf_compress(section.handle, 0, 0);
    struct cursor index = cursor_from(elf_section_bytes(&section), 4);
    uint64_t columns = cursor_u32(&index), units = cursor_u32(&index), slots = cursor_u32(&index);
    struct cursor ids = index, rows = cursor_from(ids, 8 * slots);
    struct cursor kinds = cursor_from(rows, 4 * slots);
    uint32_t row;
    do
        row = cursor_u32(&rows);
    while (cursor_u64(&ids) != id && !kinds.failed && rows.at < kinds.at);
    struct cursor offsets = cursor_from(kinds, 4 * columns * row);
    struct cursor sizes = cursor_from(offsets, 4 * columns * units);
    for (uint64_t i = 0; i < columns && !sizes.failed; i++)
        narrow_section(file, cursor_u32(&kinds), cursor_u32(&offsets), cursor_u32(&sizes));
}

/* libdw takes a file with any other debug section for a plain one, and finds no split unit. A
 * package has its indexes, and the object file of -gsplit-dwarf=single has the skeleton. */
static bool hide_other_sections(const struct elf_file *file)
{
    ELF_EACH_SECTION (section, file) {
        if (!strstr(section.name, "debug_") || strstr(section.name, ".dwo"))
            continue;
        section.header.sh_name = 0;
        section.header.sh_type = SHT_NOBITS;
        if (!gelf_update_shdr(section.handle, &section.header))
            return false;
    }
    return true;
}

static bool try_file(struct split_unit *split, int fd, uint64_t wanted_id)
{
    if (elf_file_open(&split->file, fd)) {
        narrow_package(&split->file, wanted_id);
        if (hide_other_sections(&split->file))
            split->dwarf = dwarf_open_for_naming(&split->file);
    }
    uint8_t type;
    uint64_t id;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(split->dwarf, unit, &unit, NULL, &type, &split->die, NULL) == 0;)
        if (type == DW_UT_split_compile &&
            dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0 && id == wanted_id)
            return true;
    split_unit_close(split);
    return false;
}

static bool try_near(struct split_unit *split, const char *name, uint64_t id)
{
    const struct debug_places *places = split->parent->places;
    AUTO_FREE char *path = path_beside(split->parent->program_path, name);
    return try_file(split, places->open_near(places->context, path), id);
}

/* Beside the program, or in a debug folder. */
static bool try_name(struct split_unit *split, const char *name, uint64_t id)
{
    if (try_near(split, name, id))
        return true;
    const struct debug_places *places = split->parent->places;
    for (size_t i = 0; i < places->folder_count; i++) {
        AUTO_FREE char *path = format_string("%s/%s", places->folders[i], name);
        if (try_file(split, places->open_host(places->context, path), id))
            return true;
    }
    return false;
}

static bool find_file(struct split_unit *split, const char *folder, const char *name, uint64_t id)
{
    AUTO_FREE char *as_built =
        folder && *name != '/' ? format_string("%s/%s", folder, name) : copy_string(name);
    AUTO_FREE char *package = format_string("%s.dwp", path_basename(split->parent->program_path));
    return try_near(split, as_built, id) || try_name(split, path_basename(name), id) ||
           try_name(split, package, id);
}

/* DWARF 5 and its GNU forerunner number the same attributes differently. */
static Dwarf_Attribute *either(Dwarf_Die *die, unsigned name, unsigned gnu_name,
                               Dwarf_Attribute *value)
{
    return dwarf_attr(die, name, value) ? value : dwarf_attr(die, gnu_name, value);
}

/* An index or offset as it is stored; libdw would try to follow an offset. */
static uint64_t stored_number(const struct split_unit *split, Dwarf_Attribute *value)
{
    Dwarf_Word number = 0;
    if (value && value->form == DW_FORM_sec_offset)
        memcpy(&number, value->valp, split->offset_size);
    else
        dwarf_formudata(value, &number);
    return number;
}

bool split_unit_open(struct split_unit *split, const struct dwarf_file *parent, Dwarf_Die *skeleton)
{
    *split = (struct split_unit){parent};
    Dwarf_Attribute value;
    uint64_t id;
    const char *folder = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &value));
    const char *name =
        dwarf_formstring(either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &value));
    if (!name ||
        dwarf_cu_info(skeleton->cu, &split->version, NULL, NULL, NULL, &id, &split->address_size,
                      &split->offset_size) != 0 ||
        !find_file(split, folder, name, id))
        return false;
    dwarf_lowpc(skeleton, &split->base);
    split->addresses = cursor_from(
        elf_file_section_bytes(parent->file, ".debug_addr"),
        stored_number(split, either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &value)));
    size_t list_header_size = split->offset_size == 4 ? 12 : 20;
    split->ranges =
        split->version >= 5
            ? cursor_from(elf_file_section_bytes(&split->file, ".debug_rnglists.dwo"),
                          list_header_size)
            : cursor_from(
                  elf_file_section_bytes(parent->file, ".debug_ranges"),
                  stored_number(split, dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &value)));
    return true;
}

static uint64_t address_at(const struct split_unit *split, uint64_t position)
{
    struct cursor entry = cursor_from(split->addresses, position * split->address_size);
    return cursor_word(&entry, split->address_size);
}

static void add_old_list(const struct split_unit *split, struct cursor list,
                         struct address_span span, span_list *spans)
{
    uint64_t base = split->base, new_base = split->address_size == 4 ? UINT32_MAX : UINT64_MAX;
    for (;;) {
        uint64_t start = cursor_word(&list, split->address_size);
        uint64_t end = cursor_word(&list, split->address_size);
        if (!start && !end)
            return;
        span.start = base + start;
        span.end = base + end;
        if (start == new_base)
            base = end;
        else
            dwarf_file_add_span(split->parent, span, spans);
    }
}

static void add_list(const struct split_unit *split, struct cursor list, struct address_span span,
                     span_list *spans)
{
    for (uint64_t base = split->base;;) {
        uint8_t kind = cursor_u8(&list);
        uint64_t first = cursor_varint(&list);
        if (kind == DW_RLE_base_addressx) {
            base = address_at(split, first);
            continue;
        }
        uint64_t second = cursor_varint(&list);
        span.start = kind == DW_RLE_offset_pair ? base + first : address_at(split, first);
        if (kind == DW_RLE_offset_pair)
            span.end = base + second;
        else if (kind == DW_RLE_startx_length)
            span.end = span.start + second;
        else if (kind == DW_RLE_startx_endx)
            span.end = address_at(split, second);
        else
            return;
        dwarf_file_add_span(split->parent, span, spans);
    }
}

void split_unit_add_ranges(const struct split_unit *split, Dwarf_Die *die, struct address_span span,
                           span_list *spans)
{
    Dwarf_Attribute value, size;
    if (dwarf_attr(die, DW_AT_low_pc, &value) && dwarf_attr(die, DW_AT_high_pc, &size)) {
        span.start = address_at(split, stored_number(split, &value));
        span.end = span.start + stored_number(split, &size);
        dwarf_file_add_span(split->parent, span, spans);
    } else if (dwarf_attr(die, DW_AT_ranges, &value)) {
        uint64_t number = stored_number(split, &value);
        if (split->version < 5) {
            add_old_list(split, cursor_from(split->ranges, number), span, spans);
            return;
        }
        struct cursor entry = cursor_from(split->ranges, number * split->offset_size);
        add_list(split, cursor_from(split->ranges, cursor_word(&entry, split->offset_size)), span,
                 spans);
    }
}
