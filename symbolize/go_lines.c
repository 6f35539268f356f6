#include "symbolize/go_lines.h"

#define FUNCTIONS_PER_PART 8192
#define NO_VALUE UINT32_MAX

struct go_line_reader {
    const struct go_table *table;
    struct table_builder *builder;
    struct go_function function;
    struct cursor tree;
    span_list files, lines, calls;
};

void go_lines_map_parts(const struct go_table *table, span_list *parts)
{
    struct go_function first, last;
    for (uint64_t i = 0; go_table_function(table, i, &first); i += FUNCTIONS_PER_PART)
        if (go_table_function(table, MIN(i + FUNCTIONS_PER_PART, table->function_count) - 1, &last))
            ARRAY_PUSH(*parts, (struct address_span){first.start, last.end,
                                                     .value = GO_PART |
                                                              (uint32_t)(i / FUNCTIONS_PER_PART)});
}

/* Also lowers *end to where the value changes. */
static uint32_t value_at(const span_list *values, uint64_t address, uint64_t *end)
{
    const struct address_span *span = spans_find(values, address);
    if (span && end)
        *end = MIN(*end, span->end);
    return span ? span->value : NO_VALUE;
}

static uint32_t file_at(struct go_line_reader *reader, uint64_t address)
{
    uint64_t position = (uint64_t)reader->function.unit + value_at(&reader->files, address, NULL);
    struct cursor entry = cursor_from(reader->table->units, 4 * position);
    struct cursor path = cursor_from(reader->table->files, cursor_u32(&entry));
    return entry.failed ? 0 : table_add_text(reader->builder, cursor_string(&path));
}

static uint32_t line_at(const struct go_line_reader *reader, uint64_t address)
{
    uint32_t line = value_at(&reader->lines, address, NULL);
    return line == NO_VALUE ? 0 : line;
}

/* FRAME_NONE for inlined code whose tree is missing: its line is not the outer function's. */
static uint32_t frame_at(struct go_line_reader *reader, uint64_t address)
{
    struct go_call chain[MAX_INLINE_DEPTH];
    size_t depth = 0;
    const struct go_function *function = &reader->function;
    for (uint64_t at = address;; at = function->start + chain[depth++].site) {
        uint32_t position = value_at(&reader->calls, at, NULL);
        if (position == NO_VALUE)
            break;
        if (depth == MAX_INLINE_DEPTH - 1 ||
            !go_table_call(reader->table, function, reader->tree, position, &chain[depth]))
            return FRAME_NONE;
    }
    chain[depth] = (struct go_call){function->name, function->start_line};
    struct name_frame frame = {0};
    for (size_t i = depth + 1; i--;) {
        uint64_t at = i ? function->start + chain[i - 1].site : address;
        frame.name = table_add_text(reader->builder, go_table_name(reader->table, chain[i].name));
        frame.system_name = frame.name;
        frame.file = file_at(reader, at);
        frame.start_line = chain[i].start_line;
        frame.caller = table_add_frame(reader->builder, frame);
        frame.caller_line = line_at(reader, at);
    }
    return frame.caller;
}

static void add_function(struct go_line_reader *reader)
{
    const struct go_function *function = &reader->function;
    go_table_values(reader->table, &reader->function, function->file_values, &reader->files);
    go_table_values(reader->table, &reader->function, function->line_values, &reader->lines);
    go_table_values(reader->table, &reader->function, function->inline_values, &reader->calls);
    reader->tree = go_table_inline_tree(reader->table, function);
    uint64_t frame_end = 0;
    struct table_piece piece = {0};
    ARRAY_EACH (line, reader->lines) {
        for (piece.start = line->start; piece.start < line->end; piece.start = piece.end) {
            if (piece.start >= frame_end) {
                frame_end = UINT64_MAX;
                value_at(&reader->files, piece.start, &frame_end);
                value_at(&reader->calls, piece.start, &frame_end);
                piece.frame = frame_at(reader, piece.start);
            }
            piece.end = MIN(line->end, frame_end);
            piece.line = piece.frame == FRAME_NONE ? 0 : line_at(reader, piece.start);
            table_add_piece(reader->builder, piece);
        }
    }
}

void go_lines_tabulate(const struct go_table *table, uint32_t part, struct table_builder *builder)
{
    struct go_line_reader reader = {table, builder};
    uint64_t first = (uint64_t)(part & ~GO_PART) * FUNCTIONS_PER_PART;
    for (uint64_t i = first;
         i < first + FUNCTIONS_PER_PART && go_table_function(table, i, &reader.function); i++)
        add_function(&reader);
    ARRAY_FREE(reader.files);
    ARRAY_FREE(reader.lines);
    ARRAY_FREE(reader.calls);
}

struct address_span go_lines_tree_extent(const struct go_table *table)
{
    struct go_line_reader last = {table};
    uint64_t first = table->format == GO_1_16 ? UINT64_MAX : 0;
    struct go_function function;
    for (uint64_t i = 0; go_table_function(table, i, &function); i++) {
        if (!go_table_inline_tree(table, &function).left)
            continue;
        first = MIN(first, function.inline_tree);
        if (function.inline_tree >= last.function.inline_tree)
            last.function = function;
    }
    go_table_values(table, &last.function, last.function.inline_values, &last.calls);
    uint64_t count = 0;
    ARRAY_EACH (call, last.calls)
        count = MAX(count, (uint32_t)(call->value + 1));
    ARRAY_FREE(last.calls);
    uint64_t end = last.function.inline_tree + count * go_call_size(table);
    return count ? (struct address_span){table->inline_base + first, table->inline_base + end}
                 : (struct address_span){0};
}
