/* Makes a name table. */
#pragma once

#include "compat/buffer.h"
#include "compat/index.h"
#include "symbolize/name_table.h"
#include "symbolize/spans.h"

/* Longer text is cut. Deep templates give names of many kilobytes that nobody can read. */
#define MAX_NAME_LENGTH 4096
#define MAX_INLINE_DEPTH 128

struct table_piece {
    uint64_t start, end;
    uint32_t frame, line;
};

/* A zeroed one is empty. */
struct table_builder {
    struct name_table_origin origin;
    bool expects_no_repeats; /* so texts and frames are not indexed */
    ARRAY(struct table_piece) pieces;
    ARRAY(struct name_frame) frames;
    struct buffer strings;
    struct index frame_index, string_index;
};

#define AUTO_TABLE_BUILDER __attribute__((cleanup(table_builder_free)))

void table_builder_free(struct table_builder *builder);

uint32_t table_add_text(struct table_builder *builder, const char *text);
/* A frame with just its two names, from the name that the linker knows. */
struct name_frame table_name_function(struct table_builder *builder, const char *linker_name);
uint32_t table_add_frame(struct table_builder *builder, struct name_frame frame);
/* In any order. Of pieces that overlap, the one that starts first counts. */
void table_add_piece(struct table_builder *builder, struct table_piece piece);
/* Gives each flattened span its value as a FRAME_NUMBER. */
void table_add_numbers(struct table_builder *builder, span_list *spans);

/* Writes at the descriptor's offset. Nothing may be added afterwards. */
bool table_builder_write(struct table_builder *builder, int fd);
