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

static bool try_file(struct split_unit *split, int fd, uint64_t wanted_id)
{
    if (elf_file_open(&split->file, fd))
        split->dwarf = dwarf_open_for_naming(&split->file);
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

static bool find_file(struct split_unit *split, const char *folder, const char *name, uint64_t id)
{
    AUTO_FREE char *as_built =
        folder && *name != '/' ? format_string("%s/%s", folder, name) : copy_string(name);
    if (try_near(split, as_built, id) || try_near(split, path_basename(name), id))
        return true;
    const struct debug_places *places = split->parent->places;
    for (size_t i = 0; i < places->folder_count; i++) {
        AUTO_FREE char *path = format_string("%s/%s", places->folders[i], path_basename(name));
        if (try_file(split, places->open_host(places->context, path), id))
            return true;
    }
    return false;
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

static void add_old_list(const struct split_unit *split, struct cursor list, struct span span,
                         span_list *spans)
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

static void add_list(const struct split_unit *split, struct cursor list, struct span span,
                     span_list *spans)
{
    for (uint64_t base = split->base;;) {
        uint8_t kind = cursor_u8(&list);
        uint64_t first = cursor_uleb128(&list);
        if (kind == DW_RLE_base_addressx) {
            base = address_at(split, first);
            continue;
        }
        uint64_t second = cursor_uleb128(&list);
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

void split_unit_add_ranges(const struct split_unit *split, Dwarf_Die *die, struct span span,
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
