#include "agent/tracking/moved_text.h"

#include "compat/text.h"

#define HUGE_PAGE_SIZE (2 * MIB)

enum {
    PIECE_SIZE = 4096,
    PIECES_COMPARED = 8,
};

static bool is_same_file(const struct mmap_event *a, const struct mmap_event *b)
{
    return a->inode == b->inode && a->device == b->device;
}

struct text_origin origin_of_replaced(const struct address_space *space, const struct mapping *new)
{
    const struct mapping *old = address_space_first_in(space, new->start, new->end);
    if (!old || mapping_origin(old).file || !old->file || old->file == new->file)
        return old ? mapping_origin(old) : (struct text_origin){0};
    return (struct text_origin){old->file, old->start - old->offset, old->mapped_at};
}

/* The rest of a file starts past its offset 0, at most a huge page after the text. */
const struct mmap_event *origin_among_neighbours(const struct mmap_event *before,
                                                 const struct mmap_event *line,
                                                 const struct mmap_event *after)
{
    if (line->path[0] == '[' && !text_after(line->path, "[anon"))
        return NULL;
    if (after && after->inode && after->offset && !is_same_file(after, line) &&
        after->start - line->end <= HUGE_PAGE_SIZE)
        return after;
    bool may_follow = before && before->inode && before->end == line->start &&
                      !is_same_file(before, line) &&
                      !(after && is_same_file(after, line) && line->inode);
    return may_follow ? before : NULL;
}

static bool holds_code(const struct memory_reader *reader, const struct memory *code, uint64_t bias,
                       uint64_t start, uint64_t end)
{
    const size_t size = MIN(PIECE_SIZE, end - start);
    const uint64_t pieces = MIN(PIECES_COMPARED, (end - start + PIECE_SIZE - 1) / PIECE_SIZE);
    uint8_t piece[PIECE_SIZE];
    bool is_equal = true;
    for (uint64_t i = 0; is_equal && i < pieces; i++) {
        uint64_t address = start + (end - start - size) * i / MAX(pieces - 1, 1);
        is_equal = memory_reader_read(reader, address, piece, size) == size &&
                   memcmp(piece, code->bytes + (address - bias - code->address), size) == 0;
    }
    return is_equal;
}

bool restore_origin(struct mapping *mapping, const struct module *module,
                    const struct memory_reader *reader)
{
    const struct image *image = &module->image;
    const uint8_t *file = (const uint8_t *)elf_rawfile(image->elf, NULL);
    const struct text_origin origin = mapping_origin(mapping);
    uint64_t shift;
    for (int position = 0; image_next_shift(image, &position, &shift);) {
        const uint64_t bias = origin.base - shift;
        /* Huge pages may reach past the segment on either side. */
        struct memory code =
            image_code_within(image, mapping->start - bias, mapping->end - mapping->start);
        uint64_t start = MAX(mapping->start, code.address + bias);
        uint64_t end = MIN(mapping->end, code.address + bias + code.size);
        if (start >= end || !holds_code(reader, &code, bias, start, end))
            continue;
        const uint64_t offset = (uint64_t)(code.bytes - file) + (start - bias - code.address);
        *mapping =
            (struct mapping){start, end, offset, origin.file, origin.mapped_at, mapping->detail};
        *mapping->detail = (struct mapping_detail){{0}};
        return true;
    }
    return false;
}
