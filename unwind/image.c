#include "unwind/image.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>

#include "compat/text.h"

/* libdw inflates a compressed .debug_frame whole, in the sampler. */
#define MAX_DEBUG_FRAME_SIZE (16 * MIB)
#define MAX_SEGMENTS 256
#define TABLE_HEADER_SIZE 12
#define LOOKUPS_PER_HANDLE 64

static const char *section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
    size_t names;
    const char *name = NULL;
    *header = (GElf_Shdr){0};
    if (elf_getshdrstrndx(elf, &names) == 0 && gelf_getshdr(section, header))
        name = elf_strptr(elf, names, header->sh_name);
    return name ? name : "";
}

static uint64_t section_size(Elf *elf, const char *wanted)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (strcmp(section_name(elf, section, &header), wanted) == 0)
            return header.sh_size;
    return 0;
}

/* libdw takes the table only if it meets that section before .eh_frame (getcfi_shdr), and gold puts
 * it after. It would then parse entries from the first on. Swaps the two in libelf's copy. */
static void put_table_first(Elf *elf)
{
    Elf_Scn *entries = NULL;
    GElf_Shdr header, entries_header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name = section_name(elf, section, &header);
        if (strcmp(name, ".eh_frame") == 0) {
            entries = section;
            entries_header = header;
        } else if (entries && strcmp(name, ".eh_frame_hdr") == 0) {
            gelf_update_shdr(entries, &header);
            gelf_update_shdr(section, &entries_header);
            return;
        }
    }
}

bool image_init(struct image *image, uint32_t id, Elf *elf)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header))
        return false;
    *image = (struct image){
        .id = id,
        .machine = machine_of_elf(header.e_machine),
        .elf = elf,
        .entry = header.e_entry,
        .is_go = section_size(elf, ".go.buildinfo") || section_size(elf, ".gopclntab"),
        .has_eh_frame_table = section_size(elf, ".eh_frame_hdr") > TABLE_HEADER_SIZE,
    };
    put_table_first(elf);
    return image->machine != NULL;
}

static void release_eh_frame(struct image *image)
{
    if (image->eh_frame)
        dwarf_cfi_end(image->eh_frame);
    image->eh_frame = NULL;
    image->has_read_eh_frame = false;
}

void image_release(struct image *image)
{
    release_eh_frame(image);
    /* A search that found nothing is not worth repeating. */
    image->has_read_debug_frame &= !image->dwarf;
    dwarf_end(image->dwarf);
    image->dwarf = NULL;
}

static bool next_load_segment(Elf *elf, int *position, GElf_Phdr *segment)
{
    while (*position < MAX_SEGMENTS && gelf_getphdr(elf, (*position)++, segment))
        if (segment->p_type == PT_LOAD)
            return true;
    return false;
}

static uint64_t first_address(Elf *elf)
{
    GElf_Phdr segment;
    int position = 0;
    return next_load_segment(elf, &position, &segment) ? segment.p_vaddr : 0;
}

static uint64_t inflated_size(Elf_Scn *section, const char *name, const GElf_Shdr *header)
{
    GElf_Chdr compression;
    ssize_t gnu_size = text_after(name, ".zdebug_") ? dwelf_scn_gnu_compressed_size(section) : -1;
    if (gnu_size >= 0)
        return (uint64_t)gnu_size;
    bool is_compressed = header->sh_flags & SHF_COMPRESSED && gelf_getchdr(section, &compression);
    return is_compressed ? compression.ch_size : header->sh_size;
}

/* Hides the other debug sections from libdw, which would inflate them all. */
static Dwarf *open_debug_frame(Elf *elf)
{
    bool found = false;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name = section_name(elf, section, &header);
        if (!strstr(name, "debug_") || header.sh_type == SHT_NOBITS)
            continue;
        if (strstr(name, "debug_frame") &&
            inflated_size(section, name, &header) <= MAX_DEBUG_FRAME_SIZE) {
            found = true;
        } else {
            header.sh_type = SHT_NOBITS;
            gelf_update_shdr(section, &header);
        }
    }
    return found ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
}

static void read_debug_frame(struct image *image)
{
    image->has_read_debug_frame = true;
    /* Go's says nothing of BP, which is what leads across its stack switches. */
    if (image->is_go)
        return;
    image->debug_frame_shift = 0;
    image->dwarf = open_debug_frame(image->elf);
    if (image->dwarf || !image->open_debug_file)
        return;
    Elf *debug_file = image->open_debug_file(image->context);
    if (debug_file) {
        image->dwarf = open_debug_frame(debug_file);
        /* prelink moves a file and leaves its debug file as it was. */
        image->debug_frame_shift = first_address(debug_file) - first_address(image->elf);
    }
}

/* After DW_CFA_restore_state libdw gives the start of the remembered row, which takes in the
 * epilogue since. Ends are right, so a start is believed only if it leads to the same end. */
static void find_span(Dwarf_CFI *cfi, Dwarf_Frame *frame, uint64_t address, uint64_t shift,
                      struct row_span *row)
{
    Dwarf_Addr start = address + shift;
    Dwarf_Addr end = start + 1;
    Dwarf_Addr other_end = 0;
    dwarf_frame_info(frame, &start, &end, NULL);
    start = MAX(start, row->start + shift);
    Dwarf_Frame *other;
    if (start < address + shift && dwarf_cfi_addrframe(cfi, start, &other) == 0) {
        dwarf_frame_info(other, NULL, &other_end, NULL);
        free(other);
    }
    *row = (struct row_span){other_end == end ? start - shift : address, end - shift};
}

static Dwarf_Frame *frame_in(Dwarf_CFI *cfi, uint64_t address, uint64_t shift, struct row_span *row)
{
    Dwarf_Frame *frame;
    if (!cfi || dwarf_cfi_addrframe(cfi, address + shift, &frame) != 0)
        return NULL;
    if (row)
        find_span(cfi, frame, address, shift, row);
    return frame;
}

static Dwarf_Frame *find_row(struct image *image, uint64_t address, struct row_span *row)
{
    /* libdw searches a tree of all the entries that it has met before it tries the file's table.
     * We seldom ask about one twice, so the tree would only grow and go cold. */
    if (image->has_eh_frame_table && ++image->lookups % LOOKUPS_PER_HANDLE == 0)
        release_eh_frame(image);
    if (!image->has_read_eh_frame) {
        image->has_read_eh_frame = true;
        image->eh_frame = dwarf_getcfi_elf(image->elf);
    }
    Dwarf_Frame *frame = frame_in(image->eh_frame, address, 0, row);
    if (frame)
        return frame;
    if (!image->has_read_debug_frame)
        read_debug_frame(image);
    return frame_in(image->dwarf ? dwarf_getcfi(image->dwarf) : NULL, address,
                    image->debug_frame_shift, row);
}

Dwarf_Frame *image_row(struct image *image, uint64_t address, struct row_span *row)
{
    image->is_in_libdw = true;
    Dwarf_Frame *frame = find_row(image, address, row);
    image->is_in_libdw = false;
    return frame;
}

Dwarf_Frame *image_frame(struct image *image, uint64_t address)
{
    return image_row(image, address, NULL);
}

struct memory image_code_within(const struct image *image, uint64_t address, uint64_t length)
{
    size_t size;
    const uint8_t *file = (const uint8_t *)elf_rawfile(image->elf, &size);
    GElf_Phdr segment;
    for (int position = 0; file && next_load_segment(image->elf, &position, &segment);)
        if (segment.p_flags & PF_X && segment.p_offset < size &&
            (address - segment.p_vaddr < segment.p_filesz || segment.p_vaddr - address < length))
            return (struct memory){segment.p_vaddr, file + segment.p_offset,
                                   MIN(segment.p_filesz, size - segment.p_offset)};
    return (struct memory){0};
}

struct memory image_code(const struct image *image, uint64_t address)
{
    return image_code_within(image, address, 0);
}

bool image_address_of(const struct image *image, uint64_t offset, uint64_t length,
                      uint64_t *address)
{
    /* lld and mold let segments share a page of the file, so an offset alone fits several. */
    GElf_Phdr segment;
    for (int position = 0; next_load_segment(image->elf, &position, &segment);) {
        if (segment.p_flags & PF_X && offset < segment.p_offset + segment.p_filesz &&
            segment.p_offset < offset + length) {
            *address = offset - segment.p_offset + segment.p_vaddr;
            return true;
        }
    }
    return false;
}

enum call_kind image_call_before(const struct image *image, uint64_t pc, uint64_t *target)
{
    struct memory code = image_code(image, pc - 1);
    enum call_kind kind = image->machine->call_before(&code, pc, target);
    /* BOLT, patchelf and an aligned section each give a file a second segment of code. */
    return kind != FAR_CALL ? kind : image_code(image, *target).size ? DIRECT_CALL : NOT_A_CALL;
}

bool image_next_shift(const struct image *image, int *position, uint64_t *shift)
{
    GElf_Phdr segment;
    if (!next_load_segment(image->elf, position, &segment))
        return false;
    *shift = segment.p_vaddr - segment.p_offset;
    return true;
}

bool image_calls_diverge(struct image *image, uint64_t first, uint64_t second)
{
    /* A row of CFI never spans two functions. */
    AUTO_FREE Dwarf_Frame *frame = image_frame(image, first);
    Dwarf_Addr start;
    Dwarf_Addr end;
    if (!frame || dwarf_frame_info(frame, &start, &end, NULL) < 0 || second < start ||
        second >= end)
        return false;
    uint64_t targets[2];
    return image_call_before(image, first + 1, &targets[0]) == DIRECT_CALL &&
           image_call_before(image, second + 1, &targets[1]) == DIRECT_CALL &&
           targets[0] != targets[1];
}
