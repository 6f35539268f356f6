#include "symbolize/frame_ranges.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "symbolize/memory_cap.h"

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, size_t word_size)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return cursor_word(cursor, word_size);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor->failed = true;
        return 0;
    }
}

/* How the FDEs of the CIE at this offset encode addresses. */
static uint8_t address_encoding(const struct elf_file *file, Elf_Data *data, Dwarf_Off offset)
{
    Dwarf_CFI_Entry entry;
    if (dwarf_next_cfi(file->header.e_ident, data, true, offset, &offset, &entry) != 0 ||
        !dwarf_cfi_cie_p(&entry))
        return DW_EH_PE_omit;
    struct cursor values =
        cursor_over(entry.cie.augmentation_data, entry.cie.augmentation_data_size);
    for (const char *letter = entry.cie.augmentation; *letter; letter++) {
        if (*letter == 'R')
            return cursor_u8(&values);
        if (*letter == 'L')
            cursor_u8(&values);
        if (*letter == 'P')
            read_encoded(&values, cursor_u8(&values), elf_file_word_size(file));
    }
    return DW_EH_PE_absptr;
}

/* By its section, or else by the pointer in .eh_frame_hdr. 0 if there is none. */
static uint64_t find_frames(const struct elf_file *file, struct cursor *bytes)
{
    struct elf_section section;
    if (elf_file_find_section(file, ".eh_frame", &section)) {
        *bytes = elf_section_bytes(&section);
        return section.header.sh_addr;
    }
    uint64_t address = elf_file_segment_address(file, PT_GNU_EH_FRAME);
    struct cursor header = elf_file_bytes_at(file, address);
    uint8_t version = cursor_u8(&header), encoding = cursor_u8(&header);
    cursor_take(&header, 2);
    address += 4 + read_encoded(&header, DW_EH_PE_sdata4, 0);
    *bytes = elf_file_bytes_at(file, address);
    return version == 1 && encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ? address : 0;
}

void frame_ranges_read(const struct elf_file *file, span_list *ranges)
{
    struct cursor bytes;
    uint64_t address = find_frames(file, &bytes);
    Elf_Data *data = &(Elf_Data){.d_buf = (void *)bytes.at, .d_size = bytes.left};
    Dwarf_CFI_Entry entry;
    /* libdw moves past an entry that it cannot read, if it can tell where the next one starts. */
    for (Dwarf_Off offset = 0, next = 0; address; offset = next) {
        int result = dwarf_next_cfi(file->header.e_ident, data, true, offset, &next, &entry);
        if (result > 0 || next <= offset)
            break;
        if (result < 0 || dwarf_cfi_cie_p(&entry))
            continue;
        uint8_t encoding = address_encoding(file, data, entry.fde.CIE_pointer);
        struct cursor fields =
            cursor_over(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start));
        memory_cap_note_read(fields.left);
        uint64_t start = read_encoded(&fields, encoding, elf_file_word_size(file));
        uint64_t size = read_encoded(&fields, encoding, elf_file_word_size(file));
        if ((encoding & 0x70) == DW_EH_PE_pcrel)
            start += address + (size_t)(entry.fde.start - bytes.at);
        if (!fields.failed && size <= UINT32_MAX)
            ARRAY_PUSH(*ranges, (struct address_span){start, start + size});
    }
    spans_flatten(ranges);
}
