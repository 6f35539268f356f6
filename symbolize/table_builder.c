#include "symbolize/table_builder.h"

#include "compat/file.h"
#include "symbolize/demangle.h"

void table_builder_free(struct table_builder *builder)
{
    ARRAY_FREE(builder->pieces);
    ARRAY_FREE(builder->frames);
    buffer_free(&builder->strings);
    index_free(&builder->frame_index);
    index_free(&builder->string_index);
}

uint32_t table_add_text(struct table_builder *builder, const char *text)
{
    struct buffer *strings = &builder->strings;
    if (!strings->size)
        buffer_append(strings, "", 1);
    size_t length = strnlen(text, MAX_NAME_LENGTH);
    if (!length)
        return 0;
    uint64_t hash = hash_bytes(text, length);
    INDEX_EACH_MATCH (match, &builder->string_index, hash)
        if (strncmp(strings->data + match.id, text, MAX_NAME_LENGTH) == 0)
            return match.id;
    if (strings->size > UINT32_MAX - 2 * MAX_NAME_LENGTH)
        out_of_memory();
    uint32_t offset = (uint32_t)strings->size;
    buffer_append(strings, text, length);
    buffer_append(strings, "", 1);
    if (!builder->expects_no_repeats)
        index_insert(&builder->string_index, hash, offset);
    return offset;
}

struct name_frame table_name_function(struct table_builder *builder, const char *linker_name)
{
    AUTO_FREE char *readable = demangle(linker_name);
    struct name_frame frame = {.system_name = table_add_text(builder, linker_name)};
    frame.name = readable ? table_add_text(builder, readable) : frame.system_name;
    return frame;
}

uint32_t table_add_frame(struct table_builder *builder, struct name_frame frame)
{
    uint64_t hash = hash_bytes(&frame, sizeof frame);
    INDEX_EACH_MATCH (match, &builder->frame_index, hash)
        if (memcmp(&builder->frames.items[match.id - 1], &frame, sizeof frame) == 0)
            return match.id;
    ARRAY_PUSH(builder->frames, frame);
    if (!builder->expects_no_repeats)
        index_insert(&builder->frame_index, hash, (uint32_t)builder->frames.count);
    return (uint32_t)builder->frames.count;
}

void table_add_piece(struct table_builder *builder, struct table_piece piece)
{
    if (piece.start >= piece.end || piece.end == UINT64_MAX)
        return;
    if (builder->pieces.count) {
        struct table_piece *last = &builder->pieces.items[builder->pieces.count - 1];
        if (last->end == piece.start && last->frame == piece.frame && last->line == piece.line &&
            piece.frame != FRAME_NUMBER) {
            last->end = piece.end;
            return;
        }
    }
    ARRAY_PUSH(builder->pieces, piece);
}

void table_add_numbers(struct table_builder *builder, span_list *spans)
{
    ARRAY_EACH (span, *spans)
        table_add_piece(builder,
                        (struct table_piece){span->start, span->end, FRAME_NUMBER, span->value});
}

static int compare_pieces(const void *left, const void *right)
{
    const struct table_piece *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->frame, b->frame);
}

static void append_range(struct buffer *ranges, struct name_range range)
{
    buffer_append(ranges, &range, sizeof range);
}

static void tile(struct table_builder *builder, struct buffer *ranges)
{
    ARRAY_SORT(builder->pieces, compare_pieces);
    buffer_reserve(ranges, (builder->pieces.count + 2) * sizeof(struct name_range));
    uint64_t at = 0;
    ARRAY_EACH (piece, builder->pieces) {
        if (piece->end <= at)
            continue;
        if (piece->start > at)
            append_range(ranges, (struct name_range){at});
        append_range(ranges, (struct name_range){MAX(piece->start, at), piece->frame, piece->line});
        at = piece->end;
    }
    append_range(ranges, (struct name_range){at});
    append_range(ranges, (struct name_range){UINT64_MAX});
}

static void append_checksum(struct buffer *checksums, const char *block)
{
    uint32_t checksum = name_table_checksum(block);
    buffer_append(checksums, &checksum, sizeof checksum);
}

static bool write_blocks(int fd, const void *bytes, size_t size, struct buffer *checksums)
{
    size_t rest = size % NAME_TABLE_BLOCK, whole = size - rest;
    for (size_t at = 0; at < whole; at += NAME_TABLE_BLOCK)
        append_checksum(checksums, (const char *)bytes + at);
    if (!write_all(fd, bytes, whole))
        return false;
    if (!rest)
        return true;
    char last[NAME_TABLE_BLOCK] = {0};
    memcpy(last, (const char *)bytes + whole, rest);
    append_checksum(checksums, last);
    return write_all(fd, last, sizeof last);
}

bool table_builder_write(struct table_builder *builder, int fd)
{
    AUTO_BUFFER struct buffer ranges = {0}, checksums = {0}, unused = {0};
    table_add_text(builder, "");
    index_free(&builder->frame_index);
    index_free(&builder->string_index);
    tile(builder, &ranges);
    struct name_table_header header = {
        .version = NAME_TABLE_VERSION,
        .range_count = (uint32_t)(ranges.size / sizeof(struct name_range)),
        .frame_count = (uint32_t)builder->frames.count,
        .strings_size = (uint32_t)builder->strings.size,
        .origin = builder->origin,
    };
    memcpy(header.magic, NAME_TABLE_MAGIC, sizeof header.magic);
    return write_blocks(fd, &header, sizeof header, &checksums) &&
           write_blocks(fd, ranges.data, ranges.size, &checksums) &&
           write_blocks(fd, builder->frames.items,
                        builder->frames.count * sizeof(struct name_frame), &checksums) &&
           write_blocks(fd, builder->strings.data, builder->strings.size, &checksums) &&
           write_blocks(fd, checksums.data, checksums.size, &unused);
}
