#include "runtimes/cpython/lines.h"

/* Each pair says how much further on the next line begins, and how far off it is. */
static uint32_t line_in_pairs(struct cursor table, uint32_t line, uint64_t offset, bool is_signed)
{
    for (uint64_t start = 0; table.left >= 2;) {
        start += cursor_u8(&table);
        if (start > offset)
            break;
        uint8_t change = cursor_u8(&table);
        line += is_signed ? (uint32_t)(int8_t)change : change;
    }
    return line;
}

/* Each pair gives the length of a range and the change of line that it starts with. */
static uint32_t line_in_ranges(struct cursor table, uint32_t line, uint64_t offset)
{
    for (uint64_t end = 0; table.left >= 2;) {
        end += cursor_u8(&table);
        int8_t change = (int8_t)cursor_u8(&table);
        bool has_line = change != INT8_MIN;
        line += has_line ? (uint32_t)change : 0;
        if (end > offset)
            return has_line ? line : 0;
    }
    return 0;
}

/* Six bits to a byte, and the sign in the lowest. */
static uint32_t signed_varint(struct cursor table)
{
    uint32_t value = 0;
    uint8_t byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 32; shift += 6) {
        byte = cursor_u8(&table);
        value |= (uint32_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* Only the first byte of an entry has its top bit set. It holds a kind and a length in words. */
static uint32_t line_in_locations(struct cursor table, uint32_t line, uint64_t offset)
{
    enum {
        SAME_LINE = 10, /* the next two kinds are one and two lines on */
        NO_COLUMNS = 13,
        LONG_FORM = 14,
        NO_LOCATION = 15,
    };
    for (uint64_t end = 0; table.left;) {
        uint8_t byte = cursor_u8(&table);
        if (!(byte & 0x80))
            continue;
        unsigned kind = byte >> 3 & 0xf;
        if (kind == NO_COLUMNS || kind == LONG_FORM)
            line += signed_varint(table);
        else if (kind >= SAME_LINE && kind != NO_LOCATION)
            line += kind - SAME_LINE;
        end += 2 * ((byte & 7) + 1);
        if (end > offset)
            return kind == NO_LOCATION ? 0 : line;
    }
    return 0;
}

uint32_t cpython_line_at(enum line_form form, struct cursor table, uint32_t first_line,
                         uint64_t offset)
{
    switch (form) {
    case LINES_RANGES:
        return line_in_ranges(table, first_line, offset);
    case LINES_LOCATIONS:
        return line_in_locations(table, first_line, offset);
    default:
        return line_in_pairs(table, first_line, offset, form == LINES_SIGNED_PAIRS);
    }
}
