#include "symbolize/name_table.h"

#include <string.h>
#include <zlib.h>

#include "compat/memory.h"

static size_t whole_blocks(size_t size)
{
    return (size + NAME_TABLE_BLOCK - 1) / NAME_TABLE_BLOCK * NAME_TABLE_BLOCK;
}

struct name_table_layout name_table_layout(const struct name_table_header *header)
{
    struct name_table_layout at = {.ranges = whole_blocks(sizeof *header)};
    at.frames = at.ranges + whole_blocks(header->range_count * sizeof(struct name_range));
    at.strings = at.frames + whole_blocks(header->frame_count * sizeof(struct name_frame));
    at.checksums = at.strings + whole_blocks(header->strings_size);
    at.end = at.checksums + whole_blocks(at.checksums / NAME_TABLE_BLOCK * sizeof(uint32_t));
    return at;
}

uint32_t name_table_checksum(const void *block)
{
    return (uint32_t)crc32(0, block, NAME_TABLE_BLOCK);
}

static bool require(struct name_table *table, bool condition)
{
    table->is_damaged |= !condition;
    return !table->is_damaged;
}

static bool verify(struct name_table *table, size_t offset, size_t size)
{
    const uint32_t *checksums = (const void *)(table->bytes + table->layout.checksums);
    for (size_t block = offset / NAME_TABLE_BLOCK; block * NAME_TABLE_BLOCK < offset + size;
         block++) {
        uint8_t bit = (uint8_t)(1U << block % 8);
        if (table->verified[block / 8] & bit)
            continue;
        table->verified[block / 8] |= bit;
        require(table,
                name_table_checksum(table->bytes + block * NAME_TABLE_BLOCK) == checksums[block]);
    }
    return !table->is_damaged;
}

bool name_table_open(struct name_table *table, const void *bytes, size_t size)
{
    struct name_table_header header;
    if (size < sizeof header)
        return false;
    memcpy(&header, bytes, sizeof header);
    struct name_table_layout layout = name_table_layout(&header);
    if (memcmp(header.magic, NAME_TABLE_MAGIC, sizeof header.magic) != 0 ||
        header.version != NAME_TABLE_VERSION || layout.end != size || header.range_count < 2)
        return false;
    *table = (struct name_table){bytes, header, layout};
    table->verified = allocate(size / NAME_TABLE_BLOCK / 8 + 1, 1);
    if (verify(table, 0, sizeof header))
        return true;
    name_table_close(table);
    return false;
}

void name_table_close(struct name_table *table)
{
    free(table->verified);
    *table = (struct name_table){0};
}

struct name_range name_table_find(struct name_table *table, uint64_t elf_address)
{
    const struct name_range *range = (const void *)(table->bytes + table->layout.ranges);
    for (size_t count = table->header.range_count - 1; count > 1; count -= count / 2)
        range += range[count / 2].start <= elf_address ? count / 2 : 0;
    /* The search read unverified starts, but two sound neighbours prove its result. */
    bool is_found =
        elf_address != UINT64_MAX &&
        verify(table, (size_t)((const char *)range - table->bytes), 2 * sizeof *range) &&
        require(table, range[0].start <= elf_address && elf_address < range[1].start);
    return is_found ? *range : (struct name_range){0};
}

uint64_t name_table_start(const struct name_table *table, uint32_t position)
{
    const struct name_range *ranges = (const void *)(table->bytes + table->layout.ranges);
    return ranges[position].start;
}

struct name_frame name_table_frame(struct name_table *table, uint32_t frame)
{
    struct name_frame found = {0};
    size_t offset = table->layout.frames + (frame - 1) * sizeof found;
    if (require(table, frame - 1 < table->header.frame_count) &&
        verify(table, offset, sizeof found))
        memcpy(&found, table->bytes + offset, sizeof found);
    return require(table, found.caller < frame) ? found : (struct name_frame){0};
}

const char *name_table_text(struct name_table *table, uint32_t offset)
{
    if (!require(table, offset < table->header.strings_size))
        return "";
    const char *text = table->bytes + table->layout.strings + offset;
    size_t room = table->header.strings_size - offset, length = strnlen(text, room);
    bool is_sound =
        require(table, length < room) && verify(table, table->layout.strings + offset, length + 1);
    return is_sound ? text : "";
}
